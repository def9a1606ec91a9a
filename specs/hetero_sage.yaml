name: HeteroSAGE
description: >
  GraphSAGE on papers and their authors, with weights for each relation, as PyTorch Geometric's
  HeteroConv sums them. Gives logits for the papers.
domain: graph
symmetry: permutation
use: graph
params: {paper_features: 16, author_features: 8, hidden: 32, classes: 7, depth: 2}
nodes:
  paper: graph
  author: graph
inputs:
  p: scalar(paper_features) per paper
  a: scalar(author_features) per author
  cites: edges(paper, paper)
  writes: edges(author, paper)
layers:
  - repeat: depth
    let:
      cited: sage(p, hidden, cites, name=by_cites)
      written: sage(a, hidden, writes, to=p, name=by_writes)
    update:
      a: relu(sage(p, hidden, reverse(writes), to=a, name=by_written))
      p: relu(cited + written)
  - update: linear(p, classes, name=decode)
outputs:
  h: scalar(classes) per paper

name: HGT
description: >
  The heterogeneous graph Transformer (Hu et al., 2020) on papers and their authors. A paper's
  attention is one softmax over both of its relations. Gives logits for the papers.
domain: graph
symmetry: permutation
params: {paper_features: 16, author_features: 8, width: 32, heads: 4, classes: 7, depth: 2}
nodes:
  paper: graph
  author: graph
define:
  heard(senders, receivers, relation):
    description: What attention gives over one relation, and for each head the log of its total weight.
    layers:
      - neighbors: relation
        let:
          q: receivers[width:2 * width] / sqrt(width / heads)
          k: linear(senders[0:width], width, groups=heads, bias=false, name=key)
          v: linear(senders[2 * width:], width, groups=heads, bias=false, name=value)
          score: dot(q_i, k_j, heads=heads) * param(heads, init=1, name=prior)
          peak: detach(max(score))
        attention: score
        message: v_j
        aggregate: sum
        update: concat(m, where(degree > 0, peak + log(sum(exp(score - peak_i))), -30000))
  merged(a, b):
    layers:
      - let:
          share: sigmoid(a[width:] - b[width:])
        update: scale_heads(a[0:width], share) + scale_heads(b[0:width], 1 - share)
  updated(x, m):
    layers:
      - let:
          share: sigmoid(param(1, init=1, name=skip))
        update: share * linear(gelu(m), width, name=out) + (1 - share) * x
inputs:
  p: scalar(paper_features) per paper
  a: scalar(author_features) per author
  cites: edges(paper, paper)
  writes: edges(author, paper)
layers:
  - update:
      p: relu(linear(p, width, name=encode_paper))
      a: relu(linear(a, width, name=encode_author))
  - repeat: depth
    let:
      papers: linear(p, 3 * width, name=kqv_paper)
      authors: linear(a, 3 * width, name=kqv_author)
      cited: heard(papers, papers, cites, name=by_cites)
      written: heard(authors, papers, writes, name=by_writes)
      wrote: heard(papers, authors, reverse(writes), name=by_written)
    update:
      p: updated(p, merged(cited, written), name=paper)
      a: updated(a, wrote[0:width], name=author)
  - update: linear(p, classes, name=decode)
outputs:
  h: scalar(classes) per paper

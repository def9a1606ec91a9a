name: LightGCN
description: >
  LightGCN (He et al., 2020), for recommendation. Users and items start from an embedding of their
  ids, and exchange it along `likes`, with no further weights. Each one's final embedding is the mean
  over the rounds, the start included, and `score` rates each of the candidate `pairs`.
domain: graph
symmetry: permutation
params: {users: 100, items: 200, width: 64, depth: 3}
nodes:
  user: graph
  item: graph
inputs:
  user_id: category(users) per user
  item_id: category(items) per item
  likes: edges(user, item)
  pairs: edges(user, item)
layers:
  - update:
      u: embed(user_id, width, init=glorot, name=user_embedding)
      v: embed(item_id, width, init=glorot, name=item_embedding)
      user_total: u
      item_total: v
  - neighbors: likes
    update:
      item_scale: inv_sqrt(degree)
  - neighbors: reverse(likes)
    update:
      user_scale: inv_sqrt(degree)
  - repeat: depth
    layers:
      - neighbors: likes
        update:
          from_users: sum(item_scale_i * user_scale_j * u_j)
      - neighbors: reverse(likes)
        update:
          u: sum(user_scale_i * item_scale_j * v_j)
          v: from_users
          user_total: user_total + u
          item_total: item_total + v
  - update:
      u: user_total / (depth + 1)
      v: item_total / (depth + 1)
  - neighbors: pairs
    update:
      score: dot(u_j, v_i)
outputs:
  score: scalar per pairs
  u: scalar(width) per user
  v: scalar(width) per item

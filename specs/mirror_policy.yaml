name: MirrorPolicy
description: >
  An actor and a critic for a four-legged robot, whose left and right sides are mirror images
  (Ordonez-Apraez et al., 2023). Each row is one state. Legs come in the order front left, hind left,
  front right, hind right, and y points to the left. Whatever one side learns, the other knows.
domain: graph
symmetry: [permutation, mirror]
params: {hidden: 128}
groups:
  mirror:
    legs: [[3, 4, 1, 2]]            # joints that swing forwards change places
    spread: [[-3, -4, -1, -2]]      # the hips' sideways angles also change sign
    arrow: [[1, -2, 3]]
    spin: [[-1, 2, -3]]
inputs:
  joints: spread(2) + legs(4)       # angle and speed of each hip, thigh and knee
  motion: arrow(3) + spin(1)        # velocity, gravity and the command; angular velocity
layers:
  - update:
      - h: elu(linear(bundle(joints, motion), regular(hidden)))
      - h: elu(linear(h, regular(hidden)))
      - action: tanh(linear(h, spread(1) + legs(2)))
      - value: linear(h, scalar(1))
outputs:
  action: spread(1) + legs(2)
  value: scalar

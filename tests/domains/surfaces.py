"""Small meshes, and their geometry from edge lengths by plain loops."""

import math

import numpy as np
import torch
from scipy.spatial import ConvexHull


def tensors(pos, face):
    return {"pos": torch.tensor(np.array(pos, float)), "face": torch.tensor(np.array(face)).T}


def blob(n=12, seed=0):
    """Closed and bumpy."""
    random = np.random.default_rng(seed)
    pos = random.normal(size=(n, 3))
    pos /= np.linalg.norm(pos, axis=1, keepdims=True)
    hull = ConvexHull(pos)
    face = hull.simplices
    a, b, c = pos[face.T]
    inward = (np.cross(b - a, c - a) * hull.equations[:, :3]).sum(1) < 0
    face[inward] = face[inward, ::-1]
    return tensors(pos * random.uniform(0.7, 1.3, (n, 1)), face.astype(np.int64))


def sheet(rows=4, columns=5, bumps=0.3, seed=0):
    """Open. Its middle row lies on the x axis, so that it can be folded there."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:rows, :columns].reshape(2, -1) - np.array([[rows // 2], [0]])
    shake = random.uniform(-1, 1, (len(x), 3)) * [0.2, 0.2, bumps]
    shake[y == 0, 1:] = 0
    a = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].ravel()
    face = np.r_[np.c_[a, a + 1, a + columns + 1], np.c_[a, a + columns + 1, a + columns]]
    return tensors(np.c_[x, y, 0 * x] + shake, face)


def folded(pos, angle=1.1):
    """A sheet's positions, folded along the x axis."""
    cos, sin = math.cos(angle), math.sin(angle)
    turn = pos.new_tensor([[1, 0, 0], [0, cos, sin], [0, -sin, cos]])
    return torch.where(pos[:, 1:2] > 0, pos @ turn, pos)


class Geometry:
    """Edge values are keyed by (i, j), and tangents are complex numbers."""

    def __init__(self, pos, face):
        pos, self.n = pos.numpy(), len(pos)
        self.length, self.cotan, self.direction = {}, {}, {}
        self.area, self.curvature = np.zeros(self.n), np.zeros(self.n)
        fans = [{} for _ in pos]
        for corners in face.T.tolist():
            for i, j, k in (corners[n:] + corners[:n] for n in range(3)):
                a, b, c = (math.dist(pos[u], pos[v]) for u, v in ((j, k), (i, k), (i, j)))
                angle, s = math.acos((b * b + c * c - a * a) / (2 * b * c)), (a + b + c) / 2
                self.area[i] += math.sqrt(s * (s - a) * (s - b) * (s - c)) / 3
                fans[i][j] = k, angle
                for edge in ((j, k), (k, j)):
                    self.length[edge] = a
                    self.cotan[edge] = self.cotan.get(edge, 0) + 0.5 / math.tan(angle)
        for i, fan in enumerate(fans):
            if fan:
                self._walk(i, fan)

    def _walk(self, i, fan):
        rim = set(fan) - {k for k, _ in fan.values()}
        total = sum(angle for _, angle in fan.values())
        self.curvature[i] = (math.pi if rim else 2 * math.pi) - total
        j, swept, angles = min(rim or fan), 0, {}
        while j not in angles:
            angles[j] = swept * (1 if rim else 2 * math.pi / total)
            j, step = fan.get(j, (j, 0))
            swept += step
        for j, angle in angles.items():
            self.direction[i, j] = np.exp(1j * (angle - angles[min(angles)]))

    def transported(self, v, i, j):
        return v[j] / self.direction[j, i] * -self.direction[i, j]

    def summed(self, message):
        total = [0] * self.n
        for i, j in self.length:
            total[i] = total[i] + message(i, j)
        return np.stack(np.broadcast_arrays(*total))


def as_complex(v):
    return torch.view_as_complex(v.detach().contiguous()).numpy()

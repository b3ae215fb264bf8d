"""Find the bullet in every frame. Each frame's search starts from what the other frames have shown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from usdx_logic.cardiac.belief import Belief, Message, message_between, posterior, updated
from usdx_logic.cardiac.bullet import IN_PLANE, PARAMETERS, Bullet, bullet_at
from usdx_logic.cardiac.evidence import Evidence
from usdx_logic.cardiac.landmarks import Landmarks, landmark_message
from usdx_logic.cardiac.prior import joint_prior
from usdx_logic.cardiac.view import ApicalGrid
from usdx_logic.compute import Vector
from usdx_logic.progress import Progress

SAMPLES = {2: 2048, 3: 2048}
EVIDENCE_WEIGHT = {2: 1.0, 3: 3.0}  # a volume shows the wall several times over
ROUNDS = (6, 4, 4)


@dataclass(frozen=True)
class Found:
    bullet: Bullet
    belief: Belief
    score: float


class Search:
    """Expectation propagation: a frame's image sends a Gaussian message, and the joint prior carries it to the others.

    All frames are updated from the same state, so their order does not matter, and equal frames get equal results.
    """

    def __init__(self, grid: ApicalGrid, kinship: np.ndarray) -> None:
        self._grid = grid
        self._free = IN_PLANE if grid.dimensions == 2 else list(range(PARAMETERS))
        self._prior = joint_prior(self._free, kinship)

    def run(self, evidence: Sequence[Evidence], landmarks: Mapping[int, Landmarks], progress: Progress) -> list[Found]:
        frames = range(len(evidence))
        alone = self._marginals([Message.silent(len(self._free))] * len(evidence))
        placed = [landmark_message(landmarks.get(n, Landmarks()), self._grid, self._bullet, alone[n]) for n in frames]
        seen = [Message.silent(len(self._free))] * len(evidence)
        for sweep, rounds in enumerate(ROUNDS):
            beliefs = self._marginals([one + other for one, other in zip(placed, seen, strict=True)])
            for n in frames:
                progress.update((sweep + n / len(evidence)) / len(ROUNDS), "Finding the ventricle")
                elsewhere = updated(beliefs[n], seen[n] * -1)
                seen[n] = message_between(elsewhere, self._look(evidence[n], elsewhere, beliefs[n], rounds))
        beliefs = self._marginals([one + other for one, other in zip(placed, seen, strict=True)])
        return [
            Found(self._bullet(b.mean), b, float(e(self._whole(b.mean[np.newaxis]))[0]))
            for b, e in zip(beliefs, evidence, strict=True)
        ]

    def _look(self, evidence: Evidence, prior: Belief, start: Belief, rounds: int) -> Belief:
        weight = EVIDENCE_WEIGHT[self._grid.dimensions]
        samples = SAMPLES[self._grid.dimensions]
        return posterior(
            prior, lambda free: weight * evidence(self._whole(free)), start, rounds=rounds, samples=samples
        )

    def _marginals(self, messages: Sequence[Message]) -> list[Belief]:
        everything = Message(
            linalg.block_diag(*(m.precision for m in messages)), np.concatenate([m.shift for m in messages])
        )
        joint, size = updated(self._prior, everything), len(self._free)
        blocks = [slice(n * size, (n + 1) * size) for n in range(len(messages))]
        return [Belief(joint.mean[block], joint.covariance[block, block]) for block in blocks]

    def _whole(self, free: np.ndarray) -> np.ndarray:
        parameters = np.zeros((*free.shape[:-1], PARAMETERS))
        parameters[..., self._free] = free
        return parameters

    def _bullet(self, free: np.ndarray) -> Bullet:
        return bullet_at(self._whole(free), 0, Vector(*self._grid.probe_ijk))

"""Find the bullet in every frame, by expectation propagation.

Each source sends a Gaussian message: a frame's image, a user's points, or the motion from the fullest frame to another.
The joint prior carries them between frames, so each frame's search starts from what the others have shown.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from usdx_logic.cardiac.belief import Belief, Message, message_between, posterior, updated
from usdx_logic.cardiac.evidence import Evidence, score_bullets
from usdx_logic.cardiac.guidance import guidance
from usdx_logic.cardiac.landmarks import Landmarks
from usdx_logic.cardiac.likeness import Likeness
from usdx_logic.cardiac.prior import Prior
from usdx_logic.cardiac.view import ApicalGrid, View
from usdx_logic.compute import Device
from usdx_logic.progress import Progress

SAMPLES = 2048
EVIDENCE_WEIGHT = {2: 1.0, 3: 3.0}  # a volume shows the wall several times over
LIKENESS_WEIGHT = {2: 40.0, 3: 60.0}  # about the number of independent samples
PHASE_ROUNDS = (6, 3, 3)
MOTION_ROUNDS = 5


class Search:
    def __init__(self, device: Device, grid: ApicalGrid) -> None:
        self.device, self.grid, self.prior = device, grid, Prior(grid.dimensions)

    def phases(self, views: Sequence[View], landmarks: Mapping[int, Landmarks], progress: Progress) -> list[Belief]:
        """One frame, or two. Both are updated from the same state, so their order is nothing and equals stay equal."""
        frames = _Frames(self, np.eye(len(views)), landmarks)
        for sweep, rounds in enumerate(PHASE_ROUNDS):
            progress.update(sweep / (len(PHASE_ROUNDS) + 1), "Finding the ventricle")
            beliefs = frames.beliefs()
            if sweep == len(PHASE_ROUNDS) - 1 and len(views) == 2:
                fullest = self.fullest(beliefs)
                # A frame matched with itself shows what the method adds to the motion, which is taken off again.
                still, moved = (
                    self._motion(views[n], views[fullest], beliefs[fullest].mean, None, MOTION_ROUNDS, SAMPLES)
                    for n in (fullest, 1 - fullest)
                )
                frames.add_motion(
                    fullest, 1 - fullest, self._motion_message(Belief(moved.mean - still.mean, moved.covariance))
                )
                beliefs = frames.beliefs()
            for n, view in enumerate(views):
                frames.look_again(n, view, beliefs[n], rounds, SAMPLES)
        return frames.beliefs()

    def loop(
        self,
        views: Sequence[View],
        landmarks: Mapping[int, Landmarks],
        kinship: np.ndarray,
        key_frames: Sequence[int],
        progress: Progress,
    ) -> list[Belief]:
        """Two key frames are searched in full. From the fuller, each frame then starts from its neighbour.

        Motion is always measured from that one frame, so errors do not add up round the cycle.
        """
        placed = {place: landmarks[n] for place, n in enumerate(key_frames) if n in landmarks}
        keys = self.phases([views[n] for n in key_frames], placed, progress.part(0, 0.15))
        first, anchor = key_frames[self.fullest(keys)], keys[self.fullest(keys)]
        any_frame = Belief(np.mean([key.mean for key in keys], axis=0), anchor.covariance + self.prior.between_frames)

        frames = _Frames(self, kinship, landmarks)
        found, motions = {first: anchor}, {first: Belief(np.zeros_like(anchor.mean), anchor.covariance)}
        for done, n in enumerate([*range(first, len(views)), *reversed(range(first))]):
            progress.update(0.15 + 0.6 * done / len(views), "Following the ventricle")
            neighbour = n - int(np.sign(n - first))
            step = 2 * (1 - kinship[n, neighbour]) * self.prior.between_frames
            prior = updated(any_frame, frames.placed[n])
            start = updated(Belief(found[neighbour].mean, found[neighbour].covariance + step), frames.placed[n])
            found[n] = self.look(views[n], prior, start, 3, SAMPLES // 2)
            frames.seen[n] = message_between(prior, found[n])
            if n != first:
                start = Belief(motions[neighbour].mean, motions[neighbour].covariance + step)
                motions[n] = self._motion(views[n], views[first], anchor.mean, start, 3, SAMPLES // 2)
                frames.add_motion(first, n, self._motion_message(motions[n]))
        for n, belief in enumerate(frames.beliefs()):
            progress.update(0.75 + 0.25 * n / len(views), "Following the ventricle")
            frames.look_again(n, views[n], belief, 2, SAMPLES // 2)
        return frames.beliefs()

    def look(self, view: View, prior: Belief, start: Belief, rounds: int, samples: int) -> Belief:
        """The prior, updated by one view."""
        evidence = Evidence.of(self.device, view, self.grid.dimensions)
        score = partial(self._score, evidence, EVIDENCE_WEIGHT[self.grid.dimensions], 0)
        return posterior(prior, score, start, rounds=rounds, samples=samples)

    def fullest(self, beliefs: Sequence[Belief]) -> int:
        return int(np.argmax([self.prior.bullet(belief.mean).size_mm3 for belief in beliefs]))

    def _motion(
        self, view: View, reference: View, found: np.ndarray, start: Belief | None, rounds: int, samples: int
    ) -> Belief:
        """The change in parameters that carries what surrounds the bullet `found` in the reference onto the view."""
        likeness = Likeness.of(self.device, view, self.grid.dimensions, reference, self.prior.bullet(found))
        score = partial(self._score, likeness, LIKENESS_WEIGHT[self.grid.dimensions], found)
        return posterior(self._any_motion, score, start or self._any_motion, rounds=rounds, samples=samples)

    def _motion_message(self, motion: Belief) -> Message:
        return message_between(self._any_motion, motion)

    @property
    def _any_motion(self) -> Belief:
        return Belief(np.zeros_like(self.prior.mean), 2 * self.prior.between_frames)

    def _score(self, judge: Any, weight: float, origin: np.ndarray | float, parameters: np.ndarray) -> np.ndarray:
        return weight * score_bullets(self.device, judge, self.prior.whole(origin + parameters))


class _Frames:
    """The messages so far, and what they add up to."""

    def __init__(self, search: Search, kinship: np.ndarray, landmarks: Mapping[int, Landmarks]) -> None:
        self._search, prior = search, search.prior
        self._joint = prior.of_frames(kinship)
        self._motion = Message.silent(len(self._joint.mean))
        alone = prior.of_frames(np.eye(1))
        self.placed = [guidance(landmarks.get(n, Landmarks()), search.grid, prior, alone) for n in range(len(kinship))]
        self.seen = [Message.silent(len(prior.mean))] * len(kinship)

    def add_motion(self, earlier: int, later: int, message: Message) -> None:
        signs = np.zeros(len(self.seen))
        signs[[earlier, later]] = -1, 1
        self._motion += Message(np.kron(np.outer(signs, signs), message.precision), np.kron(signs, message.shift))

    def look_again(self, frame: int, view: View, belief: Belief, rounds: int, samples: int) -> None:
        from_elsewhere = updated(belief, self.seen[frame] * -1)
        self.seen[frame] = message_between(
            from_elsewhere, self._search.look(view, from_elsewhere, belief, rounds, samples)
        )

    def beliefs(self) -> list[Belief]:
        own = [placed + seen for placed, seen in zip(self.placed, self.seen, strict=True)]
        stacked = Message(linalg.block_diag(*(m.precision for m in own)), np.concatenate([m.shift for m in own]))
        joint, size = updated(self._joint, stacked + self._motion), len(own[0].shift)
        blocks = [slice(n * size, (n + 1) * size) for n in range(len(own))]
        return [Belief(joint.mean[block], joint.covariance[block, block]) for block in blocks]

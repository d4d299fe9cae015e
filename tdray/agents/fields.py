"""An agent's Gaussian place fields, and their derivatives. These take NumPy or JAX arrays."""

from typing import Any, NamedTuple

from tdray.agents.world import wrapped

MIN_WIDTH = 1e-3  # a narrower field counts as so wide, since the derivatives grow as 1 / width
VARIANCES = 1e-5, 0.5  # the range of an elliptic field's, along x and y
MAX_CORRELATION = 0.99


class Fields(NamedTuple):
    """The parameters of the fields, or anything of their shape, such as a change of them.

    phi = amplitude^2 exp(-|x - centre|^2 / (2 width^2)), so signs do not matter. An elliptic field
    has a covariance in place of width^2.
    """

    centres: Any  # [axis, field]
    widths: Any  # [1, field]; of elliptic fields [3, field]: the covariance's xx, yy and xy
    amplitudes: Any  # [field]

    @property
    def elliptic(self) -> bool:
        """Return whether `widths` holds covariances."""
        return len(self.widths) == 3


def _inverse_width(fields: Fields) -> Any:
    xp, width = fields.widths.__array_namespace__(), fields.widths[0]
    return 1 / xp.where(abs(width) < MIN_WIDTH, MIN_WIDTH, width)


def _offsets(fields: Fields, position: Any, period: Any) -> tuple[list[Any], list[Any]]:
    """By axis: x - centre, and the inverse covariance times that."""
    offsets = [wrapped(x - c, period) for x, c in zip(position, fields.centres, strict=True)]
    if not fields.elliptic:
        return offsets, [offset * _inverse_width(fields) ** 2 for offset in offsets]
    (xx, yy, xy), (dx, dy) = fields.widths, offsets
    inverse = 1 / (xx * yy - xy * xy)
    return offsets, [(yy * dx - xy * dy) * inverse, (xx * dy - xy * dx) * inverse]


def _squared_distance(offsets: list[Any], slopes: list[Any]) -> Any:
    first, *others = (offset * slope for offset, slope in zip(offsets, slopes, strict=True))
    return sum(others, first)


def falloff(fields: Fields, position: Any, period: Any) -> Any:
    """Return [..., field]: phi over its peak, at `position` [axis] or [axis, ..., 1]."""
    squared = _squared_distance(*_offsets(fields, position, period))
    return squared.__array_namespace__().exp(-0.5 * squared)


def activity(fields: Fields, position: Any, period: Any) -> Any:
    """Return phi [..., field] at `position` [axis] or [axis, ..., 1]."""
    return fields.amplitudes**2 * falloff(fields, position, period)


def gradient(fields: Fields, position: Any, period: Any, weights: Any) -> Fields:
    """Return the gradient of `weights` . phi at `position`, by the fields' parameters.

    That by a covariance is the symmetric matrix's, so its xy is half the derivative by that number.
    """
    xp = weights.__array_namespace__()
    offsets, slopes = _offsets(fields, position, period)
    # k / a without the division, so that an amplitude may pass through 0.
    per_amplitude = weights * fields.amplitudes * falloff(fields, position, period)
    k = per_amplitude * fields.amplitudes
    if fields.elliptic:
        widths = [0.5 * k * slopes[i] * slopes[j] for i, j in ((0, 0), (1, 1), (0, 1))]
    else:
        widths = [k * _squared_distance(offsets, slopes) * _inverse_width(fields)]
    return Fields(xp.stack([k * slope for slope in slopes]), xp.stack(widths), 2 * per_amplitude)


def clipped(covariances: Any) -> Any:
    """Return `covariances` [3, field] within VARIANCES, and positive definite."""
    xp = covariances.__array_namespace__()
    xx, yy = (xp.clip(variance, *VARIANCES) for variance in covariances[:2])
    most = MAX_CORRELATION * xp.sqrt(xx * yy)
    return xp.stack([xx, yy, xp.clip(covariances[2], -most, most)])

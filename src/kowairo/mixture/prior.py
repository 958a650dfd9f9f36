"""Maximum a posteriori adaptation of a background model."""

from kowairo.mixture.covariance import Full
from kowairo.mixture.model import Mixture
from kowairo.mixture.statistics import Statistics


def adapt(
    background: Mixture, statistics: Statistics, mean_relevance: float, covariance_relevance: float
) -> Mixture:
    """Blend the data's moments with the background's, by n / (n + relevance).

    A relevance is the number of rows that the background counts as. Both second moments are taken
    about the new mean, so the result has full covariances, whatever the background's structure.
    """
    counts = statistics.counts[:, None]
    moves = counts / (counts + mean_relevance) * (statistics.means - background.means)
    means = background.means + moves
    prior = background.covariance.matrices + moves[:, :, None] * moves[:, None, :]
    scatter = statistics.about(means).products
    assert scatter is not None
    matrices = (scatter + covariance_relevance * prior) / (counts + covariance_relevance)[..., None]
    return Mixture(background.weights, means, Full(matrices))

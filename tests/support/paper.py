"""Equations 5 to 14 of Yamamoto and others, transcribed a frame at a time."""

import numpy as np
from scipy.special import softmax

from support.tables import joint_log_densities


def em_step(x, c, mu, w, psi, tie):
    """One iteration. Shared parameters are repeated for each component, in and out."""
    (n_frames, d), (n_components, _, q) = x.shape, w.shape
    components = range(n_components)
    sigma = [w[m] @ w[m].T + np.diag(psi[m]) for m in components]
    beta = [w[m].T @ np.linalg.inv(sigma[m]) for m in components]
    z = np.array([(x - mu[m]) @ beta[m].T for m in components])  # (5)
    zz = np.array([np.eye(q) - beta[m] @ w[m] + _outer(z[m], z[m]) for m in components])  # (6)
    h = softmax(joint_log_densities(c, mu, sigma, x), axis=1).T  # (7)
    new_c = h.sum(axis=1) / n_frames  # (10)
    new_mu, new_w, new_psi = np.empty_like(mu), np.empty_like(w), np.empty_like(psi)

    if tie in ("none", "noise"):
        for m in components:
            z1 = np.column_stack([z[m], np.ones(n_frames)])
            zz1 = _outer(z1, z1)
            zz1[:, :q, :q] = zz[m]
            w1 = _sum(h[m], _outer(x, z1)) @ np.linalg.inv(_sum(h[m], zz1))  # (8)
            new_w[m], new_mu[m] = w1[:, :q], w1[:, q]
            new_psi[m] = np.diag(_sum(h[m], _outer(x - z1 @ w1.T, x))) / h[m].sum()  # (9)
    else:
        for k in range(d):  # (12)
            left = sum(_sum(h[m] / psi[m, k] * (x - mu[m])[:, k], z[m]) for m in components)
            right = sum(_sum(h[m] / psi[m, k], zz[m]) for m in components)
            new_w[:, k] = left @ np.linalg.inv(right)
        for m in components:
            new_mu[m] = _sum(h[m], x - z[m] @ new_w[m].T) / h[m].sum()  # (13)
            e = x - new_mu[m]
            terms = _outer(e, e) - new_w[m] @ (2 * _outer(z[m], e) - zz[m] @ new_w[m].T)
            new_psi[m] = np.diag(_sum(h[m], terms)) / h[m].sum()  # (14)
    if tie in ("noise", "both"):
        new_psi[:] = new_c @ new_psi  # (11)
    return new_c, new_mu, new_w, new_psi


def _outer(a, b):
    return a[:, :, None] * b[:, None, :]


def _sum(weights, terms):
    return np.tensordot(weights, terms, axes=1)

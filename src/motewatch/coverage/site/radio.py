"""Which sensors can report."""

import numpy as np

from motewatch.core.arrays import Flags, Floats


def reach_gateway(points: Floats, gateways: Floats, radio: float) -> Flags:
    """Which points reach a gateway by hops of at most `radio`, by way of each other. Nothing blocks a hop.

    The Delaunay triangulation holds a minimum spanning tree, so its short edges join all that can be joined.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import Delaunay

    nodes, node_of = np.unique(np.vstack([points, gateways]), axis=0, return_inverse=True)
    nodes = nodes - nodes.mean(axis=0)
    # Three far corners make even a straight row of sensors a triangulation.
    corners = 10 * (np.abs(nodes).max() + 1) * np.array([(-1, -1), (1, -1), (0, 1)])
    triangles = Delaunay(np.vstack([nodes, corners]), qhull_options="QJ").simplices
    edges = np.column_stack([triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()])
    edges = edges[(edges < len(nodes)).all(axis=1)]
    edges = edges[np.hypot(*(nodes[edges[:, 0]] - nodes[edges[:, 1]]).T) <= radio]
    graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(len(nodes),) * 2)
    groups = connected_components(graph, directed=False)[1][node_of]
    return np.isin(groups[: len(points)], groups[len(points) :])

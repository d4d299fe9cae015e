"""Which states of a chain can reach which."""

from collections.abc import Sequence
from typing import NamedTuple

import networkx as nx

from tdray.core.arrays import Sparse


class Connectivity(NamedTuple):
    """The components of a chain's graph."""

    strong_components: int
    weak_components: int
    closed_classes: int  # strong components that the chain never leaves
    reach: list[float]  # for each target, the share of states from which it can be reached


def connectivity(transitions: Sparse, targets: Sequence[int] = ()) -> Connectivity:
    """Return the components of a chain, and how much of it can reach each of the `targets`."""
    graph = nx.DiGraph()
    graph.add_nodes_from(range(transitions.shape[0]))
    graph.add_edges_from(zip(*(ends.tolist() for ends in transitions.nonzero()), strict=True))
    classes = nx.condensation(graph)
    reach = []
    for target in targets:
        home = classes.graph["mapping"][target]
        upstream = nx.ancestors(classes, home) | {home}
        reach.append(sum(len(classes.nodes[c]["members"]) for c in upstream) / len(graph))
    closed = sum(degree == 0 for _, degree in classes.out_degree())
    return Connectivity(len(classes), nx.number_weakly_connected_components(classes), closed, reach)

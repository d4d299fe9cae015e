"""The job kinds, tasks and feature families that job files can name. One line registers each.

Nothing is imported until a job names it.
"""

KINDS = {
    "sweep": "tdray.experiments.sweep.job:SweepJob",
    "evolve": "tdray.experiments.evolve.job:EvolveJob",
    "maps": "tdray.experiments.maps.experiment:MapsJob",
    "compare": "tdray.experiments.compare.job:CompareJob",
    "agent": "tdray.experiments.agent.job:AgentJob",
}
TASKS = {
    "mountain_car": "tdray.tasks.mountain_car.settings:MountainCar",
    "gridworld": "tdray.tasks.gridworld:Gridworld",
    "chain": "tdray.tasks.user_chain:UserChain",
    "random_walk": "tdray.tasks.random_walk:RandomWalk",
    "gymnasium": "tdray.tasks.gymnasium.task:Gymnasium",
    "recording": "tdray.recordings.recorded:RecordingTask",
    "agent": "tdray.experiments.agent.bridge:AgentPolicy",
}
FEATURES = {
    "fourier": "tdray.features.fourier:Fourier",
    "tabular": "tdray.features.tabular:Tabular",
    "matrix": "tdray.features.matrix:UserMatrix",
    "place": "tdray.features.place:Place",
    "grid": "tdray.features.grid:Grid",
    "cosine": "tdray.features.bases:Cosine",
    "polynomial": "tdray.features.bases:Polynomial",
    "tiles": "tdray.features.bases:Tiles",
    "successor": "tdray.features.successor:Successor",
    "custom": "tdray.features.custom:Custom",
    "recorded": "tdray.recordings.recorded:RecordedFeatures",
    "agent": "tdray.experiments.agent.bridge:AgentFeatures",
}
FIRST_FIELDS = {  # the `[features]` of an agent
    "place": "tdray.agents.place:PlaceFields",
    "evolved": "tdray.experiments.agent.sources:EvolvedFields",
    "recorded": "tdray.experiments.agent.sources:RecordedFields",
}

"""The thesis's MountainCar."""

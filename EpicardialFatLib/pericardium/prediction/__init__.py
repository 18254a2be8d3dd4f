"""The initial pericardium of a case, predicted by the networks or read from an external mask."""

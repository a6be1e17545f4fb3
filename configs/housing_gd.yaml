# The same model as housing.yaml, in the same experiment, by gradient descent.
extends: housing.yaml

fit: {solver: gd}

import jax.numpy as jnp
import numpy as np
import pytest
from pydantic import ValidationError

from tdray.core.errors import InputError
from tdray.features.custom import Custom
from tdray.tasks.states import States

STATES = States.numbered(6)


def code(function, parameters=None):
    parameters = np.ones(3) if parameters is None else parameters
    return Custom(function=function, parameters=parameters).parametric(STATES)


def test_the_function_gets_its_parameters_as_they_were_given():
    lone = code(lambda slopes, x: x * slopes, np.array([1, 2]))
    named = code(lambda p, x: x * p["a"] + p["b"], {"a": np.array([1, 2]), "b": 0.0})
    for each in (lone, named):
        assert each.features == 2
        assert each.formula(each.layout, each.values)[5].tolist() == [5, 10]


def test_the_digest_follows_what_the_function_computes():
    table = np.ones((6, 3000))

    def function(parameters, x):
        return table * parameters[0]

    first = code(function).digest
    assert code(lambda p, x: table * p[0]).digest == first
    table[3, 1500] = 2
    assert code(function).digest != first


@pytest.mark.parametrize(
    ("function", "parameters", "message"),
    [
        (lambda p, x: x[:, 0] * p[0], None, r"shape \(6, features\), not \(6,\)"),
        (lambda p, x: (x * p).T, None, r"not \(3, 6\)"),
        (lambda p, x: (x, x), None, "one real array"),
        (lambda p, x: jnp.exp(1j * x * p), None, "one real array"),
        (lambda p, x: np.exp(x * p), None, "fails under jax.jit with TracerArrayConversionError"),
        (lambda p, x: x * p, np.array([np.nan]), "is nan"),
        (lambda p, x: x * p, np.array([]), "not empty"),
    ],
)
def test_a_wrong_function_is_named(function, parameters, message):
    with pytest.raises(InputError, match=message):
        code(function, parameters)


def test_it_is_for_evolutions_from_python():
    with pytest.raises(ValidationError, match="should be a Python function"):
        Custom(function="module:name", parameters=np.ones(1))
    with pytest.raises(InputError, match="type = 'matrix'"):
        Custom(function=lambda p, x: x, parameters=np.ones(1)).matrix(STATES)

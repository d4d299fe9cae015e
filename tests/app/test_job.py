import copy
import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdray import InputError, load_job
from tdray.app import job

JOB = """\
kind = "sweep"
seeds = 2

[task]
type = "chain"
file = "chain.npz"

[[features]]
type = "tabular"

[[features]]
name = "wide"
type = "place"
width = 30

[td]
learning_rate = [0.1, 1e-1, 1]
updates = 500
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "job.toml").write_text(JOB)
    return tmp_path / "job.toml"


def refusal(*arguments):
    with pytest.raises(InputError) as caught:
        load_job(*arguments)
    return str(caught.value)


def test_a_file_a_dict_and_a_job_agree(file, monkeypatch):
    monkeypatch.chdir(file.parent)
    loaded = load_job(file)
    assert (loaded.seeds, loaded.td.learning_rate) == ([0, 1], [0.1, 1.0])
    assert load_job(tomllib.loads(JOB)).model_dump() == loaded.model_dump()
    assert load_job(loaded) is loaded


def test_paths_are_relative_to_the_job_file(file):
    assert load_job(file).task.file.path == file.parent / "chain.npz"


def test_the_stored_form_of_a_job_loads_again(file, tmp_path):
    loaded = load_job(file)
    (tmp_path / "job.json").write_text(loaded.model_dump_json())
    assert load_job(tmp_path / "job.json").model_dump() == loaded.model_dump()


@pytest.mark.parametrize("saved", ["\ufeff" + JOB, JOB.replace("\n", "\r\n"), JOB.rstrip()])
def test_a_file_as_editors_save_it(file, saved):
    clean = load_job(file).model_dump()
    file.write_bytes(saved.encode())
    assert load_job(file).model_dump() == clean


@pytest.mark.parametrize(
    ("text", "read", "value"),
    [
        ("td.updates=1e3", lambda j: j.td.updates, [1000]),
        ("td.decay = [0, 0.5]", lambda j: j.td.decay, [0, 0.5]),
        ("td.batch_size=1,2", lambda j: j.td.batch_size, [1, 2]),
        ("td.discount=.5", lambda j: j.td.discount, [0.5]),
        ("features.wide.count=3", lambda j: j.features[1].count, 3),
        ("features.0.name=a, b", lambda j: j.features[0].name, "a, b"),
        ("task.file=other.npz", lambda j: j.task.file.path.name, "other.npz"),
        ("features={type='fourier'}", lambda j: j.features[0].type, "fourier"),
    ],
)
def test_set(file, text, read, value):
    assert read(load_job(file, [text])) == value


def test_overrides_leave_the_callers_job_and_arrays_alone():
    source = tomllib.loads(JOB) | {"features": {"type": "place"}}
    before = copy.deepcopy(source)
    rewards = np.ones(3)
    first = load_job(source, {"td.updates": 5, "task.file": {"rewards": rewards}})
    second = load_job(first, {"features.count": 4})
    assert source == before
    assert (second.td.updates, second.features[0].count) == ([5], 4)
    assert second.task.file.value["rewards"] is rewards


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("updates", "update", "td: unknown key 'update'; did you mean 'updates'?"),
        ("[td]", "[TD]", "unknown key 'TD'; did you mean 'td'?"),
        ("width", "widht", "features.wide: unknown key 'widht'; did you mean 'width'?"),
        ('"tabular"', '"tabualr"', "features.0: unknown type 'tabualr'; did you mean 'tabular'?"),
        ('"sweep"', '"swep"', "unknown kind 'swep'; did you mean 'sweep'?"),
        ("updates = 500", "", "td.updates: missing"),
        ("500", "0.5", "td.updates: should be a valid integer, not 0.5"),
        ("500", "[]", "td.updates: should list at least 1, not 0"),
        ("500", "500\ndiscount = 2", "td.discount: should be less than or equal to 1, not 2"),
        ("width = 30", "count = true", "features.wide.count: should be a number, not true"),
        ("500", "500\nseeds = 3", "td: seeds belongs at the top, before the first section"),
        ("1e-1", "nan", "td.learning_rate: should be a finite number, not nan"),
    ],
)
def test_one_fault_gets_one_line(file, old, new, message):
    file.write_text(JOB.replace(old, new))
    assert refusal(file) == f"{file}: {message}"


def test_faults_behind_an_unknown_key_are_told_with_it(file):
    file.write_text(
        JOB.replace("seeds", "seed").replace("500", "0").replace("learning_", "lerning_")
    )
    assert refusal(file).splitlines() == [
        f"{file} has several faults:",
        "  unknown key 'seed'; did you mean 'seeds'?",
        "  td: unknown key 'lerning_rate'; did you mean 'learning_rate'?",
        "  td.updates: should be greater than or equal to 1, not 0",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "kind is missing"),
        (JOB.encode("utf-16"), "save the job file as UTF-8"),
        (JOB.replace("500", "500,000").encode(), "line 18"),
        (JOB.replace("chain.npz", r"C:\Users\chain.npz").encode(), "forward slashes"),
        (JOB.replace("chain.npz", r"data\new.npz").encode(), "forward slashes"),
        (JOB.replace('"chain"', "\u201cchain\u201d").encode(), "left double quotation mark"),
        (JOB.replace("= 500", "=\xa0500").encode(), "Retype the no-break space"),
        (b"#" * 2000, "MiB at most"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(file, content, message, monkeypatch):
    monkeypatch.setattr(job, "MAX_JOB_BYTES", 1999)
    file.write_bytes(content)
    assert refusal(file).startswith(f"{file}: ")
    assert message in refusal(file)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    assert "absent.toml: cannot read the job file: No such" in refusal(tmp_path / "absent.toml")
    assert "Is a directory" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("td.updates", "should be KEY=VALUE"),
        ("td.updates=[1,", "not a valid TOML list"),
        ("td.updates.x=1", "td.updates is a value, not a section"),
        ("features.wid.width=1", "say which entry, by name or number; did you mean 'wide'?"),
    ],
)
def test_a_wrong_set_is_explained(file, text, message):
    assert message in refusal(file, [text])


KEYS = ["kind", "seeds", "task", "task.type", "task.file", "features", "features.1.centres", "td"]
KEYS += ["td.updates", "td.discount", "arena", "arena.x", "theory", "features.1.width"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.floats() | st.text(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "name", "x"]), inner, max_size=2)
    ),
    max_leaves=3,
)


@pytest.mark.parametrize("key", KEYS)
@given(value=VALUES)
def test_any_value_is_taken_or_refused_by_its_section(key, value):
    try:
        load_job(tomllib.loads(JOB), {key: value})
    except InputError as error:
        message = str(error)
    else:
        return
    assert key.partition(".")[0] in message

"""Valid cases of every op, with 0 put in their sizes and other whole numbers."""

import re
from itertools import combinations
from random import Random

import pytest
from random_cases import GENERATORS, as_text, recurrent_in_cudnn
from support import ROOT, in_stack

from layerlab.cases.ops import OPS
from layerlab.cases.random.work import work
from layerlab.cases.sizes import Sizes
from layerlab.cases.text import parse_case
from layerlab.cases.typed import Mistake
from layerlab.importers.draft import Draft

WHOLE_NUMBER = re.compile(r"(?:(?<=[=:,(\[ ])|(?<=\dx))\d+(?![\d.e])")
LARGEST_DERIVED = 999  # a message may add up sizes, as in a padded length. No size here is over 70
X = "torch.randn(2, 4, 6, 6)"
WRITTEN = [
    "sdpa query=2x4x8 key=2x4x8 enable_gqa=true",
    "sdpa query=2x2x4x8 key=2x2x4x8 value=2x2x4x3 mask=window:2 backend=tensorrt",
    "matmul input=4x4 other=4x4",
    "layer_norm input=2x4 normalized_shape=2x4",
    "conv1d input=2x4x6 weight=4x2x3 groups=2 post_padding=1 pass=backward",
    "linear input=2x4 out_features=3 input.strides=4,1 input.offset=1 input.range=1:5 threads=2 seed=1",
    f"onnx path={ROOT}/benchmarks/small.onnx shapes=image:2x3x16x16,shift:2x8x1x1",
    "conv2d input=2x4x6x6 out_channels=4 kernel_size=3 | batch_norm | add other=2x4x1x1 | max_pool2d kernel_size=2",
    "linear input=2x4x8 out_features=8 | sdpa key=2x4x8 | cat other=2x4x8 dim=0 | gelu",
    "aten.tanh self=4 | relu | softmax",
    "aten.mm self=2x4 mat2=4x2 | linear input=2x2 out_features=3 | aten.sum dim=1",
    "aten.embedding weight=9x4 indices=2x3 indices.dtype=int64 indices.range=0:9",
    "aten._foreach_mul_ self=4x5,7x9 scalar=3 pass=backward",
    "pad input=2x4x6 pad=1,2",
    "nn.Sequential(nn.Conv2d(4, 8 // 2, 3, groups=2), nn.GroupNorm(2, 4)) input=2x4x6x6",
    "nn.LSTM(4, 6, 2, proj_size=3)(torch.randn(5, 2, 4))",
    "nn.Embedding(9, 4)(torch.randint(1, 9, (2, 3)))",
    f"F.conv2d({X}, torch.randn(4, 2, 3, 3), torch.randn(4), 1, 1, 1, 2)",
    f"F.scaled_dot_product_attention({X}, {X}, {X})",
    f"torch.cat([{X}, {X}], 1)",
]


def with_zeros(rng, text):
    """Each number is 0 alone, then with all that equal it, then with the first of each shape, then in random pairs."""
    numbers = list(WHOLE_NUMBER.finditer(text))
    firsts = [one for one in numbers if re.match(r"=\d+x", text[one.start() - 1 :])]
    pairs = list(combinations(numbers, 2))
    groups = [[one] for one in numbers] + [[other for other in numbers if other[0] == one[0]] for one in numbers]
    groups += [[*firsts, one] for one in numbers] + rng.sample(pairs, min(len(pairs), 8)) + [numbers]
    for starts in dict.fromkeys(frozenset(one.start() for one in group) for group in groups):
        yield WHOLE_NUMBER.sub(lambda one, starts=starts: "0" if one.start() in starts else one[0], text)


def valid_keys(rng, op, count, generate=None):
    drawn = ((generate or GENERATORS[op])(rng, op) for _ in range(1000))
    valid = (keys for keys in drawn if not parse_case(as_text(op, keys)).problem)
    return [next(valid) for _ in range(count)]


def after_an_operator(op, keys):
    """An operator takes 0 anywhere, and so hands on shapes that cannot be typed as a layer's input."""
    rest = {key: value for key, value in keys.items() if key != OPS[op].input}
    return f"aten.tanh self={keys[OPS[op].input]} | {as_text(op, rest)}"


def smaller(case):
    sizes = Sizes(case)
    yield from (axis.at(value) for axis in sizes.axes for value in (axis.lowest, axis.below))
    yield from (*sizes.in_proportion(), *sizes.without_first_sequences())
    yield from (*case.without_parts(), *case.plainer_forms(), *map(case.without_key, case.keys))


def assert_is_whole(case):
    assert parse_case(case.text).id == case.id
    assert len(case.job["layers"]) == len(case.ops) and case.bytes_needed >= 0 and case.traits
    assert all(size >= 0 for shape in case.shapes.values() for size in shape)
    assert case.ops == ("onnx",) or work(case) >= 0


def messages(text):
    """What a user can be told about the text. If it is a valid case, this checks it and its smaller variants."""
    try:
        case = parse_case(text)
    except Mistake as mistake:
        return [str(mistake)]
    if not case.problem:
        for one in filter(None, (case, *smaller(case))):
            assert_is_whole(one)
        return [problem.message for problem in [case.problem_on("cuda")] if problem]
    forced = case.anyway()
    assert parse_case(case.text).problem == case.problem
    assert forced.problem or (forced.id != case.id and forced.bytes_needed >= 0 and forced.shapes)
    return [one.problem.message for one in (case, forced) if one.problem]


def assert_zeros_give_cases_or_messages(rng, valid):
    assert not parse_case(valid).problem
    for text in with_zeros(rng, valid):
        try:
            for message in messages(text):
                foreign = set(re.findall(r"\d+", message)) - set(re.findall(r"\d+", text))
                assert max(map(int, foreign), default=0) <= LARGEST_DERIVED, message
        except Exception as error:
            error.add_note(text)
            raise


@pytest.mark.parametrize("op", GENERATORS)
def test_zeros_in_a_layer_give_a_valid_case_or_a_message_in_the_user_s_numbers(op):
    rng = Random(0)
    texts = [as_text(op, keys) for keys in valid_keys(rng, op, 2)]
    texts += [after_an_operator(op, keys) for keys in valid_keys(rng, op, 1)]
    if OPS[op].family == "rnn":
        texts += [as_text(op, keys) for keys in valid_keys(rng, op, 1, recurrent_in_cudnn)]
    for text in texts:
        assert_zeros_give_cases_or_messages(rng, text)


@pytest.mark.parametrize("text", WRITTEN, ids=lambda text: text[:30])
def test_so_do_zeros_in_chains_operators_models_and_pasted_text(text):
    assert_zeros_give_cases_or_messages(Random(0), text)


def as_keys(text, keys):
    """The text's keys, of the same types as the keys from which it was made."""
    typed = dict(pair.split("=") for pair in text.split()[1:])
    return keys | {key: type(old)(typed[key]) for key, old in keys.items() if not isinstance(old, bool)}


@pytest.fixture(scope="module")
def answers():
    rng = Random(0)
    valid = [(op, keys) for op in GENERATORS for keys in valid_keys(rng, op, 30)]
    drawn = {text: (op, as_keys(text, keys)) for op, keys in valid for text in with_zeros(rng, as_text(op, keys))}
    return dict(zip(drawn, in_stack("oracle_of_empty_tensors.py", list(drawn.values())), strict=True))


# What torch runs and layerlab refuses, by the words of the refusal.
LIMITS = (
    r"Only a layer's batch may be 0|which layerlab's \w+ does not take",
    r"(out_features|size|normalized_shape=\S+|input_lengths=\S+) must be at least 1|leaves no output",
    r"dilation must be at least 1|sdpa: \w+'s .* do not (match|divide)",  # torch skips these checks on empty tensors
)


def verdict(text):
    """The output shapes of a valid case, or the message for any other."""
    try:
        case = parse_case(text)
    except Mistake as mistake:
        return str(mistake)
    if case.problem:
        return case.problem.message
    return [list(shape) for name, shape in case.job["layers"][0]["outputs"].items() if not name.startswith("new_")]


@pytest.mark.real
def test_torch_runs_what_is_valid_and_gives_the_same_shapes(answers):
    valid = {text: ours for text in answers if isinstance(ours := verdict(text), list)}
    with_empty_batch = {text.split()[0] for text, shapes in valid.items() if 0 in shapes[0]}
    assert GENERATORS.keys() - with_empty_batch == {"rnn", "lstm", "gru", "ctc_loss"}
    # torch fails on these, which known-bugs lists as instance-norm-of-an-empty-batch.
    known = [text for text in valid if re.match(r"instance_norm input=0x.* affine=True", text)]
    assert [text for text, shapes in valid.items() if shapes != answers[text]] == known


@pytest.mark.real
def test_torch_refuses_what_is_invalid_unless_that_is_a_limit_of_layerlab(answers):
    invalid = {text: ours for text in answers if isinstance(ours := verdict(text), str)}
    runs_in_torch = {text: message for text, message in invalid.items() if answers[text]}
    assert 0 < len(runs_in_torch) < len(invalid)
    assert {text: message for text, message in runs_in_torch.items() if not re.search("|".join(LIMITS), message)} == {}


def test_an_importer_leaves_out_an_empty_input_that_only_layerlab_refuses():
    draft = Draft("a program")
    assert draft.add("lstm", {"input": (0, 2, 4), "hidden_size": 4}, "encoder") is None
    assert draft.add("linear", {"input": (0, 4), "out_features": 2}, "head").case.problem is None
    assert "lstm on an empty tensor" in draft.left_out[0]

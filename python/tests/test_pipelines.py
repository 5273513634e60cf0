"""Python gets what TypeScript gets, and each resumes the other's states."""

import gzip
import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta, timezone
from itertools import islice

import numpy as np
import pyarrow.parquet
import pytest

import tensorfeed as feed
from support import PIPELINES, ROOT, described, function, in_typescript, refused
from tensorfeed import Dataset, ops


def check_both_ways(pairs):
    """Each pair is a distributed dataset, and the JavaScript of the same."""
    whole = in_typescript(*({"dataset": code} for _, code in pairs))
    cuts = [random.Random(at).randint(0, len(reply["elements"])) for at, reply in enumerate(whole)]
    theirs = in_typescript(*({"dataset": code, "take": cut} for (_, code), cut in zip(pairs, cuts, strict=True)))
    ours = []
    for (dataset, code), reply, cut, part in zip(pairs, whole, cuts, theirs, strict=True):
        iterator = dataset.iterator(epoch=0)
        first = list(islice(iterator, cut))
        ours.append({"dataset": code, "options": {"resume": iterator.state()}})
        assert described(first + list(iterator)) == reply["elements"], code
        assert described(list(dataset.iterator(resume=part["state"]))) == reply["elements"][cut:], code
    for (_, code), reply, cut, rest in zip(pairs, whole, cuts, in_typescript(*ours), strict=True):
        assert rest["elements"] == reply["elements"][cut:], code


MIDDLES = [
    (lambda d: d.shuffle(), ".shuffle()"),
    (lambda d: d.shuffle(16), ".shuffle(16)"),
    (lambda d: d.filter(function("notThirds")), ".filter(fn('notThirds'))"),
    (lambda d: d.map(function("jitter")), ".map(fn('jitter'))"),
    (lambda d: d.flat_map(function("twice")), ".flatMap(fn('twice'))"),
    (lambda d: d.interleave(function("twice"), 3), ".interleave(fn('twice'), 3)"),
    (lambda d: d.map(function("failAt", 7, 8)).ignore_errors(), ".map(fn('failAt', 7, 8)).ignoreErrors()"),
    (lambda d: d.repeat(2), ".repeat(2)"),
    (lambda d: d.skip(5), ".skip(5)"),
    (lambda d: d.shard(2, 1), ".shard(2, 1)"),
    (lambda d: d.concatenate(Dataset.range(9)), ".concatenate(Dataset.range(9))"),
]
ENDS = [
    (lambda d: d, ""),
    (lambda d: d.batch(7), ".batch(7)"),
    (lambda d: d.batch(3).shard(3, 1, drop_remainder=True), ".batch(3).shard(3, 1, { dropRemainder: true })"),
    (lambda d: d.enumerate(), ".enumerate()"),
    (lambda d: d.map(function("filled", 20_000)), ".map(fn('filled', 20000))"),
    (lambda d: d.map(function("tokensOf")).padded_batch(4), ".map(fn('tokensOf')).paddedBatch(4)"),
    (
        lambda d: d.map(function("tokensOf")).pack(32, mode="best_fit"),
        ".map(fn('tokensOf')).pack(32, { mode: 'bestFit' })",
    ),
]
# The last two see the elements, which then pass through the proxy.
AFTERS = [
    (lambda d: d, ""),
    (lambda d: d, ""),
    (lambda d: d.skip(3).take(20), ".skip(3).take(20)"),
    (lambda d: d.repeat(2).prefetch(), ".repeat(2).prefetch()"),
    (lambda d: d.enumerate(), ".enumerate()"),
    (lambda d: d.map(function("same")), ".map(fn('same'))"),
]


@pytest.mark.parametrize("count", [5, pytest.param(25, marks=pytest.mark.long)])
def test_drawn_pipelines(service, count):
    draw, pairs = random.Random(count), []
    for _ in range(count):
        size = draw.choice([10, 60, 300])
        dataset, code = Dataset.range(size), f"Dataset.range({size})"
        for step, text in [*draw.choices(MIDDLES, k=draw.randint(0, 3)), draw.choice(ENDS)]:
            dataset, code = step(dataset), code + text
        after, text = draw.choice(AFTERS)
        code += f".withOptions({{ seed: 5 }}){text}"
        pairs.append((after(dataset.with_options(seed=5).distribute(service)), code))
    check_both_ways(pairs)


def test_files_by_relative_paths(service, tmp_path, monkeypatch):
    folder = tmp_path / "data (1)"
    for name, image in [("cat", "420.jpg"), ("dog", "rgb.png")]:
        (folder / "photos" / name).mkdir(parents=True)
        for copy in range(3):
            shutil.copy(ROOT / "test/builtins/fixtures/images" / image, folder / "photos" / name / f"{copy}-{image}")
    rows = "".join(f"{at},{'ab'[at % 2]},{at / 4}\n" for at in range(500))
    (folder / "rows.csv").write_text(f"id,kind,price\n{rows}")
    for part in range(3):
        lines = "".join(json.dumps({"id": 100 * part + at, "text": "é" * at}) + "\n" for at in range(100))
        (folder / f"part-{part}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    monkeypatch.chdir(folder)
    photos = Dataset.image_folder("photos")
    steps = [ops.decode_image(), ops.random_resized_crop(16), ops.scale(1 / 255), ops.transpose([2, 0, 1])]
    table = Dataset.csv(folder / "rows.csv", where=[("kind", "==", "a")])
    pairs = [
        (
            photos.shuffle().map(image=steps, label=ops.cast("int64")).batch(2),
            f"Dataset.imageFolder('{folder}/photos').shuffle().map({{ image: [ops.decodeImage(), "
            "ops.randomResizedCrop(16), ops.scale(1 / 255), ops.transpose([2, 0, 1])], "
            "label: ops.cast('int64') }).batch(2)",
        ),
        (table, f"Dataset.csv('{folder}/rows.csv', {{ where: [['kind', '==', 'a']] }})"),
        (
            Dataset.json_lines("part-*.jsonl.gz").shuffle(50).batch(8),
            f"Dataset.jsonLines('{folder}/part-*.jsonl.gz').shuffle(50).batch(8)",
        ),
        (
            Dataset.sample([Dataset.range(30), Dataset.range(100, 120)], [0.3, 0.7]),
            "Dataset.sample([Dataset.range(30), Dataset.range(100, 120)], [0.3, 0.7])",
        ),
        (
            Dataset.zip({"a": Dataset.range(9), "b_c": Dataset.range(9, 0, -1)}).split({"x": 0.5, "y": 0.5})["y"],
            "Dataset.zip({ a: Dataset.range(9), b_c: Dataset.range(9, 0, -1) }).split({ x: 0.5, y: 0.5 }).y",
        ),
    ]
    monkeypatch.chdir("/")
    seeded = [
        (dataset.with_options(seed=1).distribute(service), f"{code}.withOptions({{ seed: 1 }})")
        for dataset, code in pairs
    ]
    check_both_ways(seeded)
    assert seeded[0][0].class_names == photos.class_names == ["cat", "dog"]


def test_modules_and_ids(service):
    dataset_id = feed.register_dataset(service, feed.from_module(PIPELINES), dataset_id="from-python")
    assert dataset_id == "from-python"
    by_id = f"fromDatasetId({{ service: '{service}', datasetId: 'from-python' }})"
    pairs = [
        (feed.from_module(PIPELINES, service=service), "pipelines.default"),
        (
            feed.from_module(PIPELINES, export="upTo", args=[20]).batch(3).distribute(service),
            "pipelines.upTo(20).batch(3)",
        ),
        (feed.from_dataset_id(service, dataset_id), by_id),
        (feed.from_dataset_id(service, dataset_id).unbatch(), f"{by_id}.unbatch()"),
    ]
    check_both_ways(pairs)
    assert feed.from_module(PIPELINES, service, export="upTo", args=[21]).count() == 21
    with refused("NOT_FOUND", "unknown"):
        list(feed.from_dataset_id(service, "unknown"))


@pytest.mark.parametrize("sharded", [False, True])
def test_a_state_after_every_element_of_a_block(service, sharded):
    dataset = Dataset.range(200).filter(function("notThirds")).batch(2)
    dataset = (dataset.shard(3, 1) if sharded else dataset).distribute(service)
    iterator = dataset.iterator()
    states, elements = [iterator.state()], []
    for element in iterator:
        elements.append(described(element))
        states.append(iterator.state())
    code = f"Dataset.range(200).filter(fn('notThirds')).batch(2){'.shard(3, 1)' * sharded}"
    replies = in_typescript(*({"dataset": code, "options": {"resume": state}} for state in states))
    assert [reply["elements"] for reply in replies] == [elements[at:] for at in range(len(states))]
    assert iterator.state()["done"]


def test_epochs_keep_their_drawn_seed_and_their_files(service, tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"{at}\n" for at in range(30)))
    source = Dataset.text_lines(tmp_path / "*.txt")
    dataset = source.shuffle().distribute(service)
    before = dataset.iterator().state()
    first = list(dataset)
    (tmp_path / "b.txt").write_text("late\n")
    second = list(dataset)
    assert first != second and sorted(first) == sorted(second)
    assert list(dataset.iterator(epoch=0)) == list(dataset.iterator(resume=before)) == first
    assert list(dataset) == second
    assert sorted(source.shuffle(10).skip(0).distribute(service)) == sorted(first)


def test_questions(service, tmp_path):
    rows = Dataset.from_tensor_slices({"x": [1, 2, 3, 6], "word": ["b", "a", "b", "c"]})
    dataset = rows.distribute(service)
    assert (dataset.count(), dataset.cardinality(), dataset.repeat().cardinality()) == (4, 4, float("inf"))
    assert dataset.summarize("x")["x"] == {"count": 4, "missing": 0, "min": 1, "max": 6, "mean": 3, "std": 3.5**0.5}
    assert dataset.vocabulary("word") == ["b", "a", "c"]
    assert dataset.element_spec() == {"x": {"dtype": "float64", "shape": []}, "word": {"dtype": "string", "shape": []}}
    assert "workers" in dataset.explain()
    assert dataset.save(tmp_path / "saved") == 4
    assert list(Dataset.load(tmp_path / "saved").distribute(service)) == list(dataset)
    assert [int(row["word"]) for row in rows.map(word=ops.lookup(["a", "b", "c"])).distribute(service)] == [1, 0, 1, 2]


def test_dates_in_conditions(service, tmp_path):
    days = pyarrow.table({"day": range(1, 6), "at": [datetime(2024, 1, day) for day in range(1, 6)]})
    pyarrow.parquet.write_table(days, tmp_path / "days.parquet")
    east = timezone(timedelta(hours=2))
    for third in [date(2024, 1, 3), datetime(2024, 1, 3, 2, tzinfo=east), np.datetime64("2024-01-03")]:
        rows = Dataset.parquet(tmp_path / "days.parquet", where=[("at", ">=", third), ("day", "in", {2, 3, 5})])
        assert [row["day"] for row in rows.distribute(service)] == [3, 5]


def test_shared_jobs_lose_nothing_when_a_reader_closes(service):
    readers = [Dataset.range(100).distribute(service, job_name="shared").iterator() for _ in range(2)]
    taken = [next(reader) for _ in range(10) for reader in readers]
    with refused("FAILED_PRECONDITION", "no fixed order"):
        readers[0].state()
    readers[0].close()
    assert sorted(taken + list(readers[1])) == list(range(100))


def test_other_modes(service):
    assert sorted(Dataset.range(5).distribute(service, processing_mode="parallel_epochs")) == sorted([*range(5)] * 2)
    endless = Dataset.range(1000).repeat()
    pair = [iter(endless.distribute(service, job_name="rounds", consumer_index=at, num_consumers=2)) for at in range(2)]
    with ThreadPoolExecutor() as threads:
        left, right = threads.map(lambda reader: list(islice(reader, 6)), pair)
    assert [b - a for a, b in zip(left, right, strict=True)] == [1] * 6


def test_python_functions_follow_distribute(service):
    dataset = Dataset.range(10).distribute(service).map(lambda x: x * x).skip(2).map(str)
    iterator = iter(dataset)
    assert [next(iterator), next(iterator)] == ["4", "9"]
    assert next(dataset.iterator(resume=iterator.state())) == "16"
    with refused("INVALID_ARGUMENT", r"batch\(\) runs on the service"):
        dataset.batch(2)

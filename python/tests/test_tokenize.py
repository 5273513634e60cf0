"""ops.tokenize() against Python's tokenizers."""

import json

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from support import ROOT, refused
from tensorfeed import Dataset, ops

TEXTS = [
    *(ROOT / "LICENSE").read_text().splitlines(),
    "",
    " ",
    "Ünïcödé ﬁ 東京 😀\tend\r\n",
    "[CLS] inside",
    "word " * 3000,
]
SPECIAL = {"special_tokens": ["[UNK]", "[CLS]", "[SEP]"], "vocab_size": 400, "show_progress": False}
KINDS = {
    "BPE": (models.BPE, None, pre_tokenizers.ByteLevel(), trainers.BpeTrainer(**SPECIAL)),
    "WordPiece": (
        lambda: models.WordPiece(unk_token="[UNK]"),
        normalizers.BertNormalizer(),
        pre_tokenizers.BertPreTokenizer(),
        trainers.WordPieceTrainer(**SPECIAL),
    ),
    "Unigram": (
        models.Unigram,
        normalizers.NFKC(),
        pre_tokenizers.Metaspace(),
        trainers.UnigramTrainer(**SPECIAL, unk_token="[UNK]"),
    ),
}


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    # Otherwise the library warns at each later fork.
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")


def trained(kind):
    model, normalizer, pre_tokenizer, trainer = KINDS[kind]
    tokenizer = Tokenizer(model())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.train_from_iterator(TEXTS[:-5], trainer)
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", None, [("[CLS]", 1), ("[SEP]", 2)])
    return tokenizer


def ids_of(service, file, texts=TEXTS, **options):
    arrays = list(Dataset.from_tensor_slices(texts).map(ops.tokenize(file, **options)).distribute(service))
    assert {array.dtype.name for array in arrays} == {"int32"}
    return [array.tolist() for array in arrays]


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_ids(service, tmp_path, kind):
    tokenizer, file = trained(kind), tmp_path / "tokenizer.json"
    tokenizer.save(str(file))
    assert ids_of(service, file) == [tokenizer.encode(text).ids for text in TEXTS]
    bare = [tokenizer.encode(text, add_special_tokens=False).ids for text in TEXTS]
    assert ids_of(service, file, add_special_tokens=False) == bare
    tokenizer.enable_truncation(9)
    assert ids_of(service, file, max_length=9) == [tokenizer.encode(text).ids for text in TEXTS]
    # The file's own limit holds, and its padding does not depend on the neighbours.
    for padding in [{}, {"length": 12}]:
        tokenizer.enable_padding(**padding)
        tokenizer.save(str(file))
        assert ids_of(service, file) == [tokenizer.encode(text).ids for text in TEXTS]


def test_a_text_that_cannot_be_encoded_fails_alone(service, tmp_path):
    Tokenizer(models.WordLevel({"a": 0, "b": 1}, "[UNK]")).save(str(tmp_path / "words.json"))
    rows = Dataset.from_tensor_slices([{"text": text, "at": at} for at, text in enumerate(["a", "c", None, "b"])])
    tokens = rows.map(text=[ops.tokenize(tmp_path / "words.json"), ops.cast("int64")])
    assert [(row["at"], row["text"].tolist()) for row in tokens.ignore_errors().distribute(service)] == [
        (0, [0]),
        (3, [1]),
    ]
    with refused("INVALID_ARGUMENT", "position 1.*UNK"):
        list(tokens.distribute(service))


def test_the_contents_are_the_identity(service, tmp_path):
    def dataset(name):
        return Dataset.from_tensor_slices(TEXTS).map(ops.tokenize(tmp_path / name)).distribute(service)

    text = trained("BPE").to_str()
    (tmp_path / "a.json").write_text(text)
    (tmp_path / "moved.json").write_text(text, "utf-8-sig")
    state = dataset("a.json").iterator().state()
    assert len(list(dataset("moved.json").iterator(resume=state))) == len(TEXTS)
    trained("WordPiece").save(str(tmp_path / "a.json"))
    with refused("FAILED_PRECONDITION", "another pipeline"):
        next(dataset("a.json").iterator(resume=state))


def test_other_files(service, tmp_path):
    with_dropout = json.loads(trained("BPE").to_str())
    with_dropout["model"]["dropout"] = 0.1
    for text, message in [
        ("version https://git-lfs", "is not JSON"),
        ('{"the": 0}', "has no model"),
        (json.dumps(with_dropout), "has dropout"),
        ('{"model": {"type": "Other", "vocab": 1}}', "cannot be loaded"),
    ]:
        (tmp_path / "file.json").write_text(text)
        with refused("INVALID_ARGUMENT", message):
            ids_of(service, tmp_path / "file.json")

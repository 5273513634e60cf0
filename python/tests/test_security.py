import os
import subprocess

import pytest

import tensorfeed as feed
from support import PIPELINES, ROOT, function, refused
from tensorfeed import Dataset

TOKEN = "a-token-for-these-tests-4f1c9a"
OTHER_USER = 54321


def read(service, **options):
    # A refusal that passed for an absent server would end as UNAVAILABLE.
    return list(Dataset.range(3).distribute(service, connect_timeout_ms=20_000, **options))


def new_authority(folder):
    """Gives its certificate, and a function that issues one."""
    folder.mkdir()

    def openssl(words):
        subprocess.run(["openssl", *words.split()], cwd=folder, capture_output=True, check=True)

    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    openssl(f"req -x509 {new_key} -keyout ca.key -out ca.pem -subj /CN={folder.name} -days 2")

    def issue(name):
        openssl(f"req {new_key} -keyout {name}.key -out {name}.csr -subj /CN={name} -addext subjectAltName=DNS:{name}")
        openssl(f"x509 -req -in {name}.csr -CA ca.pem -CAkey ca.key -days 1 -copy_extensions copy -out {name}.pem")
        return {"cert": folder / f"{name}.pem", "key": folder / f"{name}.key"}

    return folder / "ca.pem", issue


def test_a_token(start_cluster, tmp_path, monkeypatch):
    file = tmp_path / "token"
    file.write_text(f"{TOKEN}\n")
    service = start_cluster(flags=["--token-file", file]).target
    with refused("UNAUTHENTICATED", "A token is required"):
        read(service)
    with refused("UNAUTHENTICATED", "The token is wrong"):
        read(service, token="another")
    assert read(service, token=TOKEN) == [0, 1, 2]
    monkeypatch.setenv("TENSORFEED_TOKEN", TOKEN)
    assert read(service) == [0, 1, 2]
    monkeypatch.setenv("TENSORFEED_TOKEN", "another")
    monkeypatch.setenv("TENSORFEED_TOKEN_FILE", str(file))
    assert list(feed.from_dataset_id(service, feed.register_dataset(service, Dataset.range(3)))) == [0, 1, 2]
    with refused("INVALID_ARGUMENT", "no spaces") as caught:
        read(service, token="two words")
    assert "words" not in str(caught.value)


def test_mutual_tls(start_cluster, service, tmp_path, monkeypatch):
    (ca, issue), (other_ca, issue_other) = new_authority(tmp_path / "ours"), new_authority(tmp_path / "theirs")
    server = issue("feed")
    flags = [
        "--tls-cert",
        server["cert"],
        "--tls-key",
        server["key"],
        "--tls-client-ca",
        ca,
        "--tls-server-name",
        "feed",
    ]
    secure = start_cluster(flags=flags).target
    tls = {"ca": ca, "server_name": "feed", **issue("trainer")}
    assert read(secure, tls=tls) == [0, 1, 2]
    assert read(secure, tls={**tls, "ca": ca.read_text(), "key": tls["key"].read_bytes()}) == [0, 1, 2]
    for address, options, cause in [
        (secure, {**tls, "ca": other_ca}, "does not trust"),
        (secure, {**tls, "server_name": "other"}, "is not for other"),
        (secure, {"ca": ca, "server_name": "feed"}, "client certificate is required"),
        (secure, {**tls, **issue_other("trainer")}, "refused this side's certificate"),
        (secure.replace("grpcs", "grpc"), False, "speaks only TLS"),
        (service, tls, "does not speak TLS"),
    ]:
        with refused("UNAUTHENTICATED", cause):
            read(address, tls=options)
    with refused("INVALID_ARGUMENT", "both a cert and its key"):
        read(secure, tls={"cert": tls["cert"]})
    for name, value in tls.items():
        monkeypatch.setenv(f"TENSORFEED_TLS_{name.upper()}", str(value))
    assert read(secure) == [0, 1, 2]


def test_the_same_user_rule(start_cluster, monkeypatch):
    as_other = {"user": OTHER_USER, "group": OTHER_USER, "env": {"PATH": os.environ["PATH"]}, "cwd": ROOT}
    if os.geteuid() != 0 or subprocess.run(["node", "dist/errors.js"], **as_other, check=False).returncode != 0:
        pytest.skip("needs root, and a Node and a checkout that other users can read")
    closed, opened = start_cluster(0, **as_other).target, start_cluster(1, ["--insecure"], **as_other).target
    for address in [closed, opened, opened.replace("127.0.0.1", "localhost"), opened.replace("127.0.0.1", "0.0.0.0")]:
        with refused("UNAUTHENTICATED", f"belongs to user {OTHER_USER}, and this is user 0.*TENSORFEED_INSECURE"):
            read(address)
    monkeypatch.setenv("TENSORFEED_INSECURE", "1")
    assert read(opened) == [0, 1, 2]
    # That worker may not write into this user's memory.
    assert next(iter(Dataset.range(1).map(feed.ops.one_hot(100_000)).distribute(opened))).sum() == 1
    with refused("UNAUTHENTICATED", f"only its own user {OTHER_USER}, and the caller is user 0"):
        read(closed)


def test_a_proxy_keeps_to_its_workers_limits(start_cluster, tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    for folder in [root, tmp_path]:
        (folder / "rows.csv").write_text("a\n1\n")
    service = start_cluster(1, worker_flags=["--data-root", root, "--allow-code", "none"]).target
    assert list(Dataset.csv(root / "rows.csv").distribute(service)) == [{"a": 1}]
    for use in [
        lambda: list(Dataset.csv(tmp_path / "rows.csv").distribute(service)),
        lambda: list(Dataset.list_files(root / ".." / "*").distribute(service)),
        lambda: Dataset.range(3).distribute(service).save(tmp_path / "saved"),
        lambda: list(Dataset.range(3).distribute(service).cache(tmp_path / "cache")),
        lambda: list(Dataset.range(3).distribute(service).map(function("jitter"))),
    ]:
        with refused("PERMISSION_DENIED", "dataRoot|allowCode"):
            use()
    for use in [list, Dataset.element_spec]:
        with refused("PERMISSION_DENIED", "allowCode"):
            use(feed.from_module(PIPELINES, service))

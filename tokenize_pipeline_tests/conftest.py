import os
import shutil
import socket
import subprocess
import uuid

import pytest
from hypothesis import settings
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from tokenize_pipeline_tests.lab import ALL_TEXTS, Lab, prose, wait_for

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_environment():
    for name in ("DAGSTER_HOME", "TOKENIZE_PIPELINE_CONFIG"):
        os.environ.pop(name, None)
    os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "AWS_EC2_METADATA_DISABLED": "true"}


@pytest.fixture(scope="session")
def tiny_tokenizer(tmp_path_factory):
    """The path of a small byte-level BPE, made with `tokenizers` alone."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=["<s>", "<pad>", "</s>", "<unk>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(ALL_TEXTS, trainer)
    path = tmp_path_factory.mktemp("tiny") / "tokenizer.json"
    tokenizer.save(str(path))
    return path


@pytest.fixture(scope="session")
def llama_model(tmp_path_factory):
    """The path of a SentencePiece BPE with Llama 2's training settings."""
    import sentencepiece

    prefix = tmp_path_factory.mktemp("llama") / "tokenizer"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(ALL_TEXTS + prose(300) + ["    indented  twice"] * 30),
        model_prefix=str(prefix),
        vocab_size=1200,
        model_type="bpe",
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        split_digits=True,
        minloglevel=2,
    )
    return prefix.with_suffix(".model")


@pytest.fixture
def training_lab(tmp_path):
    return Lab(tmp_path / "project").set(tokenizer={"train": {"vocab_size": 400}})


@pytest.fixture
def lab(tmp_path, tiny_tokenizer):
    """Loads the tiny tokenizer, whose EOS is 2."""
    lab = Lab(tmp_path / "project")
    lab.write("tok/tokenizer.json", tiny_tokenizer.read_bytes())
    return lab.set(tokenizer={"load": "tok/tokenizer.json"})


def need_program(name):
    """CI installs every program, so there a missing one is a failure."""
    if path := shutil.which(name):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")


def free_ports(count=1):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """The options for a real SeaweedFS on loopback."""
    import s3fs

    folder = tmp_path_factory.mktemp("seaweedfs")
    key, secret = "test-access-key", "test-secret-" + uuid.uuid4().hex
    identity = (
        f'{{"name": "test", "credentials": [{{"accessKey": "{key}", "secretKey": "{secret}"}}], "actions": ["Admin"]}}'
    )
    (folder / "s3.json").write_text(f'{{"identities": [{identity}]}}')
    names = [f"{service}.{kind}" for service in ("s3", "master", "volume", "filer") for kind in ("port", "port.grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [need_program("weed"), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += [f"-s3.config={folder / 's3.json'}", "-master.telemetry=false", "-volume.max=200", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=64", *(f"-{name}={port}" for name, port in ports.items())]
    options = {"endpoint_url": f"http://127.0.0.1:{ports['s3.port']}", "key": key, "secret": secret}

    def ready():
        assert server.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            wait_for(ready)
            s3fs.S3FileSystem(**options).mkdir("bucket")
            yield options
        finally:
            server.kill()


@pytest.fixture
def s3(s3_server):
    """A client, and the URL of an empty folder."""
    import s3fs

    return s3fs.S3FileSystem(**s3_server, use_listings_cache=False), f"s3://bucket/{uuid.uuid4().hex}"


def pytest_addoption(parser):
    parser.addoption("--fuzz-rounds", type=int, default=200, help="damaged copies of each sample file")
    parser.addoption("--kill-seed", type=int, default=7, help="Seeds the moments of the kills.")
    parser.addoption("--kills", type=int, default=5, help="moments at which a run is killed")

"""Input, output and the manifest on a real S3 server."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from harness.gate import STAGED_SHARD, Gate
from harness.installs import WorkerPool
from harness.jobs import FILES, MainJob, assert_same_output, manifest, preset
from harness.prism import PRISM_OPTION
from harness.s3 import BUCKET, KEY, SECRET

FEW_CHUNKS = "--tensor_chunk_bytes=2000000"


@pytest.fixture(scope="module")
def few_shards(tmp_path_factory, plugin, corpus):
    job = MainJob(tmp_path_factory.mktemp("local"), corpus)
    job.start(plugin, FEW_CHUNKS).succeed()
    return job.output


@pytest.fixture(scope="module")
def source(s3, corpus):
    return s3.upload(corpus, "data")


@pytest.fixture
def prefix(tmp_path):
    return tmp_path.name


@pytest.fixture
def job(tmp_path, source, prefix):
    return MainJob(tmp_path, source, f"s3://{BUCKET}/{prefix}")


def test_a_job_from_s3_to_s3_writes_the_local_output(s3, plugin, job, prefix, few_shards, tmp_path):
    job.start(plugin, FEW_CHUNKS, *s3.options).succeed()

    assert_same_output(s3.download(prefix, tmp_path / "copy"), few_shards)


def test_rows_spill_to_s3_and_nothing_stays_there(s3, plugin, corpus, prefix, few_shards, tmp_path):
    job, gate = MainJob(tmp_path, corpus), Gate(tmp_path / "gate", STAGED_SHARD)
    options = [FEW_CHUNKS, f"--tensor_spill_dir=s3://{BUCKET}/{prefix}", *s3.options]
    with job.start(plugin, *options, **gate.variables) as run:
        run.wait_until(gate.is_reached)
        assert s3.names(prefix)
        gate.open()
        run.succeed()

    assert_same_output(job.output, few_shards)
    assert not s3.names(prefix)
    assert "Pad" in MainJob(tmp_path, corpus, overflow="error").start(plugin, *options, "--overwrite").fail()
    assert not s3.names(prefix)


def test_separate_workers_reach_s3_through_their_own_variables(s3, plugin, job, prefix, few_shards, tmp_path):
    with WorkerPool(plugin, **s3.variables) as pool:
        job.start(plugin, FEW_CHUNKS, preset("prism"), PRISM_OPTION, *pool.options, **s3.variables).succeed()

    assert_same_output(s3.download(prefix, tmp_path / "copy"), few_shards)


def test_a_finished_output_is_replaced_only_when_asked(s3, plugin, job, prefix, few_shards, tmp_path):
    s3.upload(few_shards, prefix)
    s3.client.put_object(Bucket=BUCKET, Key=f"{prefix}/notes.txt", Body=b"not ours")
    before = s3.names(prefix)

    assert "--overwrite" in job.start(plugin, *s3.options).fail()
    assert s3.names(prefix) == before

    job.start(plugin, *s3.options, "--overwrite", "--tensor_chunk_bytes=100000000").succeed()
    shards = [shard["name"] for shard in manifest(s3.download(prefix, tmp_path / "copy"))["shards"]]
    assert len(shards) < len(manifest(few_shards)["shards"])
    assert s3.names(prefix) == [".huggingface.yaml", "_inputs.json", "_manifest.json", "notes.txt", *shards]


def test_verify_finds_a_damaged_object(s3, plugin, prefix, few_shards):
    output = s3.upload(few_shards, prefix)
    plugin.start("beam-tensor", "verify", output, **s3.variables).succeed()

    shard = "part-00000001.parquet"
    s3.client.put_object(Bucket=BUCKET, Key=f"{prefix}/{shard}", Body=(few_shards / shard).read_bytes()[::-1])
    assert shard in plugin.start("beam-tensor", "verify", output, **s3.variables).fail()


def test_files_of_any_size_and_name_are_renamed_and_deleted_without_a_trace(s3, plugin, prefix):
    program = f"""
from beam_tensor.storage.stores import store_for
store = store_for(folder := "s3://{BUCKET}/{prefix}/é [1]%20+")
for name, data in {{"empty": b"", "large.gz": bytes(range(256)) * 100_000}}.items():
    with store.create(f"{{folder}}/staged") as file:
        file.write(data)
    store.rename([(f"{{folder}}/staged", path := f"{{folder}}/{{name}}")])
    assert store.walk(folder) == [store.file(path)] == [(path, len(data))]
    assert store.open(path).read_buffer() == data
    store.delete([path, f"{{folder}}/gone"])
try:
    store.rename([(f"{{folder}}/gone", f"{{folder}}/new")])
except FileNotFoundError:
    print("noticed")
"""
    assert "noticed" in plugin.start("python", "-c", program, **s3.variables).succeed()
    assert not s3.names(prefix)


def test_a_profile_that_assumes_a_role_reads_with_that_roles_keys(s3, plugin, source, tmp_path):
    keys = f"<AccessKeyId>{KEY}</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey><SessionToken/>"
    answer = f"<R><AssumeRoleResult><Credentials>{keys}<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials>"

    class TokenService(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"{answer}</AssumeRoleResult></R>".encode())

    (config := tmp_path / "config").write_text(
        f"[default]\nrole_arn = arn:aws:iam::123456789012:role/reader\nsource_profile = user\nendpoint_url = {s3.url}\n"
        "region = us-east-1\n[profile user]\naws_access_key_id = unknown\naws_secret_access_key = unknown\n"
    )
    with HTTPServer(("127.0.0.1", 0), TokenService) as service:
        threading.Thread(target=service.handle_request, daemon=True).start()
        variables = {"AWS_CONFIG_FILE": config, "AWS_ENDPOINT_URL_STS": f"http://127.0.0.1:{service.server_port}"}
        plugin.start("beam-tensor", "head", source, **variables).succeed()


def test_footers_are_fetched_in_parallel(s3, plugin, job, tmp_path):
    gate = Gate(tmp_path / "gate", *(f"{number}.parquet" for number in range(FILES)))
    with job.start(plugin, "--dry-run", *s3.options, **gate.variables) as run:
        run.wait_until(gate.is_reached)  # a request for every file is under way at once
        gate.open()
        run.succeed()


@pytest.mark.parametrize(
    ("path", "options"),
    [
        (f"s3://{BUCKET}/nothing", []),
        ("s3://no-bucket/data", []),
        (f"s3://{BUCKET}/data", ["--s3_secret_access_key=no"]),
    ],
    ids=["no files", "no bucket", "wrong secret"],
)
def test_an_unreadable_input_is_named_without_a_stack_trace(s3, plugin, source, tmp_path, path, options):
    message = MainJob(tmp_path, path).start(plugin, *s3.options, *options).fail()

    assert path in message
    assert "Traceback" not in message

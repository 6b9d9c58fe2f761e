"""SeaweedFS as an S3 server that checks signatures."""

import json

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from harness.processes import TOOLS

BUCKET = "corpus"
KEY, SECRET = "test-key", "test-secret"
_PORT = 8333


class S3Server:
    def __init__(self, host):
        folder = host.folder
        identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            "nice",  # this version sometimes spins while it is idle
            TOOLS / "seaweedfs" / "env" / "bin" / "weed",
            "server",
            "-s3",
            f"-ip={host.address}",
            f"-dir={folder}",
            f"-s3.config={folder / 's3.json'}",
            "-master.volumeSizeLimitMB=256",
            "-volume.max=200",
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
            f"-s3.port={_PORT}",
        ]
        server = host.start(command, folder / "server.txt")
        self.url = f"http://{host.address}:{_PORT}"
        self.options = [
            f"--s3_endpoint_url={self.url}",
            f"--s3_access_key_id={KEY}",
            f"--s3_secret_access_key={SECRET}",
            "--s3_region_name=us-east-1",
        ]
        self.variables = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        self.client = boto3.client(
            "s3",
            endpoint_url=self.url,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            region_name="us-east-1",
            config=Config(retries={"max_attempts": 0}),
        )
        server.wait_until(self._made_bucket)

    def _made_bucket(self):
        try:
            return self.client.create_bucket(Bucket=BUCKET)
        except (BotoCoreError, ClientError):
            return False

    def upload(self, folder, prefix):
        for file in folder.rglob("*"):
            if file.is_file():
                self.client.upload_file(str(file), BUCKET, f"{prefix}/{file.relative_to(folder)}")
        return f"s3://{BUCKET}/{prefix}/"

    def names(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=f"{prefix}/")
        return sorted(entry["Key"].removeprefix(f"{prefix}/") for page in pages for entry in page.get("Contents", []))

    def download(self, prefix, folder):
        for name in self.names(prefix):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            self.client.download_file(BUCKET, f"{prefix}/{name}", str(folder / name))
        return folder

"""A standalone Flink cluster: one job manager, and task managers of one slot each."""

import collections
import contextlib
import itertools
import shutil

import urllib3
import yaml

from harness.processes import CHECKOUT, TOOLS, Process, free_port, is_listening


class FlinkCluster(contextlib.ExitStack):
    def __init__(self, version, folder, settings=None):
        super().__init__()
        self.version = version
        self._home = (TOOLS / f"flink-{version}").resolve()
        self._folder = folder
        self._port = free_port()
        self._numbers = itertools.count()
        self.task_managers = {}
        self.options = [
            f"--flink_master=localhost:{self._port}",
            f"--flink_version={version}",
            f"--flink_job_server_jar={TOOLS / f'job-server-{version}' / 'job-server.jar'}",
        ]
        self._configure(settings or {})
        self._job_manager = self._start("jobmanager", "job-manager")
        self._job_manager.wait_until(lambda: is_listening(self._port))

    def _configure(self, settings):
        shutil.copytree(self._home / "conf", self._folder / "conf")
        file = self._folder / "conf" / "config.yaml"
        # The distribution's own value opens the modules that Flink needs on Java 17.
        java_options = yaml.safe_load(file.read_text())["env"]["java"]["opts"]["all"]
        configuration = {
            **yaml.safe_load((CHECKOUT / "deploy" / "flink-config.yaml").read_text()),
            "env.java.opts.all": java_options,
            "io.tmp.dirs": str(self._folder),
            "jobmanager.bind-host": "localhost",
            "jobmanager.memory.process.size": "1g",
            "jobmanager.rpc.address": "localhost",
            "jobmanager.rpc.port": free_port(),
            "rest.address": "localhost",
            "rest.bind-address": "localhost",
            "rest.port": self._port,
            "taskmanager.bind-host": "localhost",
            "taskmanager.host": "localhost",
            "web.tmpdir": str(self._folder),
            **settings,
        }
        file.write_text(yaml.safe_dump(configuration, width=float("inf")))

    def _start(self, script, name, *arguments):
        command = [self._home / "bin" / f"{script}.sh", "start-foreground", *arguments]
        folders = dict.fromkeys(["FLINK_LOG_DIR", "FLINK_PID_DIR"], self._folder)
        log = self._folder / f"{name}.txt"
        return self.enter_context(Process(command, log, FLINK_CONF_DIR=self._folder / "conf", **folders))

    def get(self, path):
        # The interface answers 503 for a while after its port opens.
        retries = urllib3.Retry(total=12, status_forcelist=[503], backoff_factor=0.1)
        response = urllib3.request("GET", f"http://localhost:{self._port}/{path}", retries=retries, timeout=120)
        assert response.status == 200, response.data
        return response.json()

    def add_task_managers(self, count):
        for number in itertools.islice(self._numbers, count):
            name = f"task-manager-{number}"
            self.task_managers[name] = self._start("taskmanager", name, f"-Dtaskmanager.resource-id={name}")
        self._job_manager.wait_until(self._all_registered)

    def _all_registered(self):
        for process in self.task_managers.values():
            assert process.is_running, process.output[-8000:]
        return self.task_managers.keys() <= {entry["id"] for entry in self.get("taskmanagers")["taskmanagers"]}

    def kill_task_manager(self, name):
        self.task_managers.pop(name).kill()

    def subtasks(self, step):
        """The last attempt of each subtask that runs the named step in the newest job."""
        job = max(self.get("jobs/overview")["jobs"], key=lambda job: job["start-time"])["jid"]
        vertices = [vertex["id"] for vertex in self.get(f"jobs/{job}")["vertices"] if step in vertex["name"]]
        assert vertices, f"No part of the job is named for {step}."
        return [subtask for vertex in vertices for subtask in self.get(f"jobs/{job}/vertices/{vertex}")["subtasks"]]

    def task_manager_running(self, step):
        # The REST interface answers from a snapshot that is a few seconds old.
        running = self._job_manager.wait_until(lambda: [s for s in self.subtasks(step) if s["status"] == "RUNNING"])
        return running[0]["taskmanager-id"]

    def bytes_read_by_task_manager(self, step):
        self._job_manager.wait_until(lambda: all(subtask["status"] == "FINISHED" for subtask in self.subtasks(step)))
        read = collections.Counter()
        for subtask in self.subtasks(step):
            read[subtask["taskmanager-id"]] += subtask["metrics"]["read-bytes"]
        return read

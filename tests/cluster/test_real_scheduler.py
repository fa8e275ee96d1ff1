"""A scheduler with two worker processes, on loopback."""

import os
import signal
import subprocess
import sys
import time

import numba
import polars as pl
import pytest
from polars.testing import assert_frame_equal

pytest.importorskip("distributed")

import psutil
from fleets import assert_same, fleet, write_parts

from anomaly.analysis.series import series
from anomaly.analysis.times import times
from anomaly.analysis.watch import watch
from anomaly.cli import main
from anomaly.cluster import connection, partitions
from anomaly.cluster.run import on_cluster


def listening():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = (socket for process in processes for socket in process.net_connections())
    return {tuple(socket.laddr) for socket in sockets if socket.status == psutil.CONN_LISTEN}


def test_results_equal_one_process_although_a_worker_is_killed_mid_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ANOMALY_SCRATCH", str(tmp_path))
    monkeypatch.setattr(partitions, "ROWS_IN_A_DEAL", 0)
    table, killed, before = fleet(), tmp_path / "killed", listening()
    folder = write_parts(table, tmp_path / "in")
    # These also fill the cache of kernels, so that the workers do not each compile them.
    alone = times(table, by="shop", method="stl")
    watched, compared = watch(table, by="shop", period=0, refit_every=50), series(table, by="shop")

    def fatal_times(data, **options):
        """Kills the first worker that has judged a group, before it can say so."""
        result = times(data, **options)
        try:
            killed.touch(exist_ok=False)
        except FileExistsError:
            return result
        return os.kill(os.getpid(), signal.SIGKILL)

    with connection.connected("local", workers=2) as client:
        opened = listening() - before
        assert {host for host, _ in opened} == {"127.0.0.1"}
        assert len(opened) == 5  # the scheduler, two workers and their two nannies: no page is served
        first = set(client.run(os.getpid).values())
        assert len(first - {os.getpid()}) == 2
        assert set(client.run(lambda: (pl.thread_pool_size(), numba.config.NUMBA_NUM_THREADS)).values()) == {(1, 1)}
        assert not any(client.run(lambda dask_worker: dask_worker.memory_manager.memory_pause_fraction).values())

        assert_same(on_cluster(fatal_times, folder, by="shop", method="stl"), alone, tmp_path / "times")
        assert sum(map(psutil.pid_exists, first)) == 1

        spread = on_cluster(watch, folder, by="shop", period=0, refit_every=50)
        assert_same(spread, watched, tmp_path / "watch")
        assert_frame_equal(spread.periods, watched.periods)
        assert len(spread.table) == len(table)

        outputs = ["-o", str(tmp_path / "series"), "--plot", str(tmp_path / "series.html")]
        assert main(["series", str(folder), "--by", "shop", "--cluster", client.scheduler.address, *outputs]) == 0
    assert capsys.readouterr().out.splitlines() == [*compared.notes, "", *compared.summary(15)]
    assert_frame_equal(pl.read_parquet(tmp_path / "series"), compared.table)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_ends_quietly_and_leaves_nothing(stop, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    folder = write_parts(fleet(), tmp_path / "in")
    command = [sys.executable, "-m", "anomaly", "times", folder, "--by", "shop", "--cluster", "local"]
    environment = os.environ | {"ANOMALY_SCRATCH": str(scratch)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, start_new_session=True) as process:
        while process.poll() is None and not any(scratch.glob("*/*")):
            time.sleep(0.01)
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + stop
    assert not any(scratch.iterdir())


def test_a_missing_extra_says_how_to_add_it(monkeypatch, capsys):
    monkeypatch.setattr(connection, "find_spec", lambda name: None)
    assert main(["times", "sales", "--cluster", "local"]) == 1
    assert "pip install '.[cluster]'" in capsys.readouterr().err


def test_a_folder_that_holds_files_is_refused_before_any_work(tmp_path, capsys):
    folder = write_parts(fleet(), tmp_path / "in")
    assert main(["times", str(folder), "--cluster", "local", "-o", str(tmp_path)]) == 1
    assert "must be new or empty" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["judged.csv", "judged.jsonl.gz"])
def test_a_name_that_asks_for_another_format_is_refused(tmp_path, capsys, name):
    folder = write_parts(fleet(), tmp_path / "in")
    assert main(["times", str(folder), "--cluster", "local", "-o", str(tmp_path / name)]) == 1
    assert "a folder of Parquet files, not" in capsys.readouterr().err


def test_dask_is_not_imported_without_a_cluster():
    code = "import sys, anomaly.cli.findings, anomaly.cluster.verbs; sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

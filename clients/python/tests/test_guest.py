import os
import subprocess
from pathlib import Path

import pytest
from agent_process import CLI

import guestwire


@pytest.mark.timeout(900)
def test_a_real_guest_over_hybrid_vsock():
    with subprocess.Popen([*CLI, "vm", "start"], stdout=subprocess.PIPE, text=True) as machine:
        try:
            target = machine.stdout.readline().strip()
            assert target.startswith("hvsock:")
            with guestwire.connect(target) as vm:
                boot_id = "/proc/sys/kernel/random/boot_id"
                assert vm.exec(["cat", boot_id]).check().stdout_text != Path(boot_id).read_text()
                assert vm.exec(["id", "-un"], user="guest").stdout == b"guest\n"

                data = os.urandom(1_200_000)
                vm.files.write("data", data)
                assert vm.spawn(["cat", "data", "-"]).communicate(b"more") == (data + b"more", b"")

                with vm.spawn(["nc", "-l", "-l", "-p", "7000", "-e", "cat"]):
                    vm.wait_for_port(7000, 300)
                    with vm.dial(7000) as tunnel:
                        tunnel.write("ping\n")
                        assert tunnel.readline() == b"ping\n"
                vm.shutdown()
            assert machine.wait() == 0
        finally:
            machine.terminate()

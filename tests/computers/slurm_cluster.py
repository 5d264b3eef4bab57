"""Debian's Slurm and sshd, in namespaces of their own. Nothing is installed, and the GPUs are copies of /dev/null."""

import os
import shlex
import subprocess
from pathlib import Path

import psutil

from tests.programs import need
from tests.rigs.sshd import new_key
from tests.rigs.waiting import until

USERS = {"root": 0, "sshd": 100, "nodeyard": 2000, "ada": 2001, "ben": 2002, "nobody": 65534}
SLURM_CONF = """
ClusterName=lab
SlurmctldHost=login(127.0.0.1)
SlurmUser=root
StateSaveLocation=/run/slurm/state
SlurmctldPidFile=/run/slurm/controller.pid
SlurmdSpoolDir=/run/slurm/%n
SlurmdPidFile=/run/slurm/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
DefMemPerCPU=1024
MessageTimeout=3
Include /run/slurm/private.conf
GresTypes=gpu,shard
NodeName=DEFAULT Sockets=1 RealMemory=65536
NodeName=gpu-1 NodeAddr=127.0.0.1 Port=7001 CoresPerSocket=8 ThreadsPerCore=2 Gres=gpu:A100:4
NodeName=gpu-2 NodeAddr=127.0.0.1 Port=7002 CoresPerSocket=16 ThreadsPerCore=1 Gres=gpu:A100:2,gpu:t4:2
NodeName=shared-1 NodeAddr=127.0.0.1 Port=7003 CoresPerSocket=16 ThreadsPerCore=1 Gres=gpu:l4:3,shard:12
NodeName=cpu-1 NodeAddr=127.0.0.1 Port=7004 CoresPerSocket=8 ThreadsPerCore=2 CPUs=8
NodeName=old-1 NodeAddr=127.0.0.1 Port=7005 CoresPerSocket=8 ThreadsPerCore=1 Gres=gpu:1
PartitionName=short Nodes=gpu-[1-2],cpu-1 MaxTime=4:00:00 Default=YES
PartitionName=long Nodes=gpu-[1-2],shared-1,cpu-1
PartitionName=staff Nodes=gpu-2 Hidden=YES
PartitionName=retired Nodes=old-1,cpu-1 State=DOWN
"""
GRES_CONF = """
NodeName=gpu-1 Name=gpu Type=A100 File=/run/gpus/[0-3]
NodeName=gpu-2 Name=gpu Type=A100 File=/run/gpus/[0-1]
NodeName=gpu-2 Name=gpu Type=t4 File=/run/gpus/[2-3]
NodeName=shared-1 Name=gpu Type=l4 File=/run/gpus/[0-2]
NodeName=shared-1 Name=shard Count=12
NodeName=old-1 Name=gpu File=/run/gpus/0
"""
SSHD_CONFIG = """
ListenAddress 127.0.0.1
HostKey /etc/ssh/login_key
AuthorizedKeysFile /etc/ssh/admitted
AuthenticationMethods publickey
AllowUsers nodeyard
StrictModes no
SetEnv SLURM_TIME_FORMAT=relative TZ=IST-5:30
"""


class Cluster:
    """Its login node is at 127.0.0.1 on `computer`, keeps India's time, and is set to print times as "Tomorr 09:00"."""

    def __init__(self, computer, folder):
        self.computer, self.folder, self.key = computer, folder, new_key(folder / "key")
        files = {
            "slurm/slurm.conf": SLURM_CONF,
            "slurm/gres.conf": GRES_CONF,
            "ssh/login_node": SSHD_CONFIG,
            "ssh/admitted": self.key.with_suffix(".pub").read_text(),
            "passwd": "".join(f"{name}:*:{uid}:{uid}::/run:/bin/sh\n" for name, uid in USERS.items()),
            "group": "".join(f"{name}:*:{uid}:\n" for name, uid in USERS.items()),
            "hosts": "127.0.0.1 localhost login\n",
        }
        for name, text in files.items():
            (folder / "etc" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "etc" / name).write_text(text)
        new_key(folder / "etc/ssh/login_key")

    def __enter__(self):
        namespaces = [need("unshare"), "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        boot = ["sh", Path(__file__).with_suffix(".sh"), os.environ["SLURM_PACKAGES"], self.folder]
        with self.computer.used():
            self._holder = subprocess.Popen([*namespaces, *boot], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        try:
            assert self._holder.stdout.readline() == b"booted\n"
            [self._first] = psutil.Process(self._holder.pid).children()
            until(lambda: set(self.run("sinfo -h -o %t").split()) == {"idle"}, "every node is idle")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *details):
        self._holder.communicate()  # the end of its first process ends all the others

    def settings(self, **more):
        return {"host": "127.0.0.1", "login": "nodeyard", "private_key": self.key.read_text()} | more

    def run(self, line, user="root", typed=""):
        """What a shell line prints on the login node."""
        uid = USERS[user]
        enter = [need("nsenter"), f"--target={self._first.pid}", "--mount", "--uts", "--pid", "--net"]
        argv = [*enter, f"--setuid={uid}", f"--setgid={uid}", "sh", "-c", line]
        done = subprocess.run(argv, input=typed, env={"PATH": "/usr/bin"}, capture_output=True, text=True, timeout=60)
        assert not done.returncode, done.stderr
        return done.stdout

    def submit(self, user, options, *, name="work", state="RUNNING"):
        """The id of a job that has come to this state."""
        line = f"sbatch --parsable -o /dev/null -J {shlex.quote(name)} {options} --wrap 'exec sleep infinity'"
        job = self.run(line, user).strip()
        until(lambda: set(self.run(f"squeue -h -j {job} -o %T").split()) == {state}, f"job {job} is {state}")
        return job

    def cancel(self, job):
        self.run(f"scancel {job}")
        until(lambda: not self.run(f"squeue -h -j {job}"), f"job {job} has ended")

    def submit_a_days_work(self):
        """Jobs 1 to 10, of which 8 waits and 10 has ended."""
        self.submit("ada", "-w gpu-1 --gres=gpu:1 -c 2 -t 60", name="train <b>")
        self.submit("ben", "-p long -w 'gpu-[1-2]' -N 2 --gres=gpu:2 -c 4 --mem 8G", name="two nodes\nand lines")
        self.submit("ada", "-p long -w shared-1 --gres=shard:3 -t 30")
        self.submit("ada", "-p long -w shared-1 --gres=gpu:1 -t 2-0")
        self.submit("ben", "-p long -w shared-1 --gres=shard:1 -t 90")
        self.submit("ada", "-w cpu-1 -c 2 -t 30 --array=1-2")
        self.submit("ada", "-w gpu-1 --gres=gpu:4 -t 30 --hold", state="PENDING")
        self.submit("ada", "-p staff --gres=gpu:t4:1 -t 30")
        self.cancel(self.submit("ben", "-w gpu-1 --gres=gpu:1 -t 5"))

"""What a machine's programs have printed."""

from django.db import models

from dashboard.machines.models.machines import Machine


class Log(models.Model):
    """How far a machine's output has been read. `logs.py` reads and writes it."""

    machine = models.OneToOneField(Machine, models.CASCADE, primary_key=True, related_name="log")
    size = models.BigIntegerField(default=0)  # in bytes, with those that are no longer kept
    following = models.CharField(max_length=10, blank=True, db_index=True)  # the program that is being read
    offsets = models.JSONField(default=dict)  # by program, in its file in the machine
    console = models.TextField(blank=True)  # as it was last seen, to tell what is new on it
    problem = models.TextField(blank=True)  # why it cannot be read at present

    def __str__(self) -> str:
        return f"Log of {self.machine_id}"


class LogChunk(models.Model):
    log = models.ForeignKey(Log, models.CASCADE, related_name="chunks", db_index=False)
    end = models.BigIntegerField()  # the offset after its last byte
    program = models.CharField(max_length=10)
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["log", "end"], name="one_chunk_for_each_offset")]

    def __str__(self) -> str:
        return f"{self.start} to {self.end} of {self.log_id}"

    @property
    def start(self) -> int:
        return self.end - len(self.data)

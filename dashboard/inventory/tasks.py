from dashboard.background.clock import on_clock_jump
from dashboard.background.leases import due_work
from dashboard.background.registry import Queue, Task, every, register
from dashboard.inventory.models import Source
from dashboard.inventory.readings import discard_abandoned_readings
from dashboard.inventory.sync import move_reading_times, sync_source
from dashboard.inventory.uploads import discard_old_uploads

register(Task(Source.TASK, Queue.READINGS, sync_source, lambda: due_work(Source.objects.all())))
every(60, discard_abandoned_readings)
every(600, discard_old_uploads, in_every_process=True)
on_clock_jump(move_reading_times)

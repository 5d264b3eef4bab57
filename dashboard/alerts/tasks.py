from dashboard.alerts.delivery import deliver
from dashboard.alerts.incidents import survey
from dashboard.alerts.models import Channel
from dashboard.background.leases import due_work
from dashboard.background.registry import Queue, Task, every, register

register(Task(Channel.TASK, Queue.DELIVERIES, deliver, lambda: due_work(Channel.objects.all())))
every(15, survey)

from dashboard.background.registry import Queue, Task, every, register
from dashboard.catalog.tenancy.models import ProviderWatch
from dashboard.catalog.tenancy.node_templates import settle_templates
from dashboard.catalog.tenancy.provider_changes import due_sources, watch_source

every(60, settle_templates)
register(Task(ProviderWatch.TASK, Queue.READINGS, watch_source, due_sources))

from dashboard.background.registry import register
from dashboard.catalog.tenancy.node_templates import SETTLE

register(SETTLE)

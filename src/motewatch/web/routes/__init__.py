"""The routes. Each is one call of the library, answered with the command line's JSON."""

from motewatch.web.routes import barriers, models, monitor, planner

ROUTERS = (models.router, barriers.router, planner.router, monitor.router)

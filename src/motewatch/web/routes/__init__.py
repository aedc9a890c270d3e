"""The routes. Each is one call of the library, answered with the command line's JSON."""

from motewatch.web.routes import barriers, models, monitor, sites

ROUTERS = (models.router, barriers.router, sites.router, monitor.router)

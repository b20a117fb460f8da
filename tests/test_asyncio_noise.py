import logging

import asyncio_noise


def test_only_the_proactors_reset_is_dropped_from_the_log(caplog):
    asyncio_noise.install()
    callback = "Exception in callback _ProactorBasePipeTransport._call_connection_lost(None)"
    log = logging.getLogger("asyncio")
    log.error(callback, exc_info=ConnectionResetError(10054, "forcibly closed"))
    assert not caplog.records
    log.error(callback, exc_info=ConnectionResetError(104, "another reset"))
    log.error(callback, exc_info=OSError(10054, "another type"))
    log.error("Exception in callback other()", exc_info=ConnectionResetError(10054, "another place"))
    log.error(callback)
    assert len(caplog.records) == 4

START = "import gateway\n"
CACHE = "rates_cache = redis.Redis(host=settings.cache_host)\nrates_cache.set(currency, rate, ex=ONE_HOUR)\n"
OTHER = "receipt = render_template(order.language)\nmailer.deliver(order.customer, receipt)\n"
ASKED = "Cache the exchange rates in Redis"

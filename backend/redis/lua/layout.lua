-- KEYS: the layout. ARGV: seed, this driver's layout.
return redis.call('SET', KEYS[1], ARGV[2], 'NX', 'GET') or ARGV[2]

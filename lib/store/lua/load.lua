-- ARGV: source, then names. Returns the source's state and those objects' digests, as of one instant.
local source = table.remove(ARGV, 1)
return { call('HGETALL', of_source(source, 'state')), call_many('HMGET', of_source(source, 'digests'), ARGV) }

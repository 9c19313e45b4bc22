-- ARGV: function, cause, limit, then keys. Invariant: a key keeps at most `limit` causes.
for i = 4, #ARGV do add_cause(ARGV[1], ARGV[i], ARGV[2], tonumber(ARGV[3])) end

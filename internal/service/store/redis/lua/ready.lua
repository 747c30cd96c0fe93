#!lua
-- Redis refuses a script without flags wherever it would refuse a write: when
-- it is full, read-only or cannot save. So running at all is the answer.

return 1

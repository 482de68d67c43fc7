-- All of a session's options, if the first release does not know some of them. `options` then has only those that it knows.
ALTER TABLE sessions ADD COLUMN all_options TEXT;

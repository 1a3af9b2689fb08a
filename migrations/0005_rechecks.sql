-- A sweep that nobody who knows the repro asked for. It is in the history, but it is not the repro's latest, unless it
-- ends with a result that is worth as much as the one before.
ALTER TABLE runs ADD COLUMN provisional boolean NOT NULL DEFAULT false;

-- The open repros that the operator wants tried with a toolkit. They enter the queue a few at a time.
CREATE TABLE rechecks (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- In full, such as 13.5.79.
    toolkit  text NOT NULL,
    repro_id text NOT NULL REFERENCES repros ON DELETE CASCADE,
    run_id   text REFERENCES runs ON DELETE CASCADE,
    -- Such as 'fixed' or 'still_fails'. Null until its sweep has ended.
    outcome  text,
    -- The report's headline, or why the toolkit was not tested.
    detail   text,
    UNIQUE (repro_id, toolkit)
);
CREATE INDEX rechecks_waiting ON rechecks (toolkit, id) WHERE run_id IS NULL AND outcome IS NULL;
CREATE INDEX rechecks_run ON rechecks (run_id);

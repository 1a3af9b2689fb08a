-- A script's Python environment, and then each version of a package that it lists: {default, 'default triton 3.6'}.
-- A worker has every name by which a repro may ask for one of its own.
ALTER TABLE repros ADD COLUMN environments text[] NOT NULL DEFAULT '{}';
ALTER TABLE jobs ADD COLUMN environments text[] NOT NULL DEFAULT '{}';
ALTER TABLE workers ADD COLUMN environments text[] NOT NULL DEFAULT '{}';

CREATE OR REPLACE VIEW ready_workers AS
    SELECT id, kinds, device, toolkits, environments FROM workers
    WHERE seen_at > now() - interval '10 seconds' AND NOT draining AND set_aside IS NULL;

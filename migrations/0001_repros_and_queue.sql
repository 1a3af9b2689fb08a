-- Columns called "packed" below hold JSON compressed with zstd: jsonb would refuse the NUL that a kernel may print.

CREATE TABLE repros (
    -- Random, because knowing it is the right to read the repro.
    id          text PRIMARY KEY,
    forked_from text REFERENCES repros ON DELETE SET NULL,
    title       text,
    -- Packed: the repro as submitted, with its files.
    document    bytea NOT NULL,
    -- Packed: the text of its repro.toml.
    manifest    bytea NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX repros_forked_from ON repros (forked_from) WHERE forked_from IS NOT NULL;

CREATE FUNCTION refuse_edit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'a repro never changes: fork it instead';
END $$;
CREATE TRIGGER repros_never_change BEFORE UPDATE OF id, document, manifest ON repros
    FOR EACH ROW EXECUTE FUNCTION refuse_edit();

-- One question asked of a repro, on the fleet of that day: a sweep, or a campaign of injections.
CREATE TABLE runs (
    id         text PRIMARY KEY,
    repro_id   text NOT NULL REFERENCES repros ON DELETE CASCADE,
    kind       text NOT NULL,
    -- Copied out of a sweep's report, so that they can be listed and searched.
    verdict    text,
    cause      text,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX runs_repro ON runs (repro_id, kind, created_at);

CREATE TABLE worker_tokens (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name       text NOT NULL,
    -- BLAKE3 of the token.
    hash       bytea NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

-- One worker process, from its hello until it leaves or is long silent.
CREATE TABLE workers (
    id       text PRIMARY KEY,
    token_id bigint NOT NULL REFERENCES worker_tokens ON DELETE CASCADE,
    name     text NOT NULL,
    version  text NOT NULL,
    kinds    text[] NOT NULL,
    machine  json NOT NULL,
    seen_at  timestamptz NOT NULL DEFAULT now()
);

-- The part of a run that one worker does. The queue is the rows that are 'queued'.
CREATE TABLE jobs (
    id               bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id           text NOT NULL REFERENCES runs ON DELETE CASCADE,
    kind             text NOT NULL,
    request          json NOT NULL,
    state            text NOT NULL DEFAULT 'queued'
                     CHECK (state IN ('queued', 'running', 'done', 'rejected', 'cancelled', 'failed')),
    not_before       timestamptz NOT NULL DEFAULT now(),
    -- Counted at the claim, so that a job that kills its worker is counted too.
    attempts         integer NOT NULL DEFAULT 0,
    worker_id        text REFERENCES workers ON DELETE SET NULL,
    -- The fencing token: random, and new at each claim.
    lease            text UNIQUE,
    lease_expires_at timestamptz,
    -- Packed.
    progress         bytea,
    -- Packed.
    result           bytea,
    -- For the submitter: why it was rejected or failed.
    error            json,
    -- For the operator: why the last attempt ended without a result.
    last_failure     text,
    created_at       timestamptz NOT NULL DEFAULT now(),
    started_at       timestamptz,
    finished_at      timestamptz,
    CONSTRAINT leased_while_running CHECK ((state = 'running') = (lease IS NOT NULL)),
    CONSTRAINT done_has_result CHECK (state <> 'done' OR result IS NOT NULL)
);
CREATE INDEX jobs_run ON jobs (run_id);
CREATE INDEX jobs_queued ON jobs (id) WHERE state = 'queued';
CREATE INDEX jobs_running ON jobs (id) WHERE state = 'running';
CREATE INDEX jobs_worker ON jobs (worker_id) WHERE worker_id IS NOT NULL;

CREATE FUNCTION announce_job() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NOTIFY warpdiff_queue;
    RETURN NULL;
END $$;
CREATE TRIGGER jobs_announce AFTER INSERT OR UPDATE OF state ON jobs
    FOR EACH ROW WHEN (NEW.state = 'queued') EXECUTE FUNCTION announce_job();

-- Outputs, expected outputs and PTX, once for each content: most cells of a sweep give the same bytes.
CREATE TABLE blobs (
    -- BLAKE3 of the contents, which the server works out itself.
    digest     bytea PRIMARY KEY,
    size       bigint NOT NULL,
    -- One zstd frame.
    compressed bytea NOT NULL
);

-- A blob is served through a run that names it, and may be deleted once none does.
CREATE TABLE run_blobs (
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    digest bytea NOT NULL REFERENCES blobs,
    PRIMARY KEY (run_id, digest)
);
CREATE INDEX run_blobs_digest ON run_blobs (digest);

-- Postgres would only waste time in compressing these again.
ALTER TABLE blobs ALTER compressed SET STORAGE EXTERNAL;
ALTER TABLE repros ALTER document SET STORAGE EXTERNAL;
ALTER TABLE jobs ALTER progress SET STORAGE EXTERNAL, ALTER result SET STORAGE EXTERNAL;

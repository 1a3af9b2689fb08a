-- Columns called "packed" below hold JSON compressed with zstd: jsonb would refuse the NUL that a kernel may print.

CREATE FUNCTION iso_time(moment timestamptz) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
$$;

CREATE TABLE repros (
    -- Random, because knowing it is the right to read the repro.
    id          text PRIMARY KEY,
    forked_from text REFERENCES repros ON DELETE SET NULL,
    title       text NOT NULL,
    -- Packed: the repro as submitted, with its files.
    document    bytea NOT NULL,
    -- Packed: the text of its repro.toml.
    manifest    bytea NOT NULL,
    -- The toolkits that it names.
    toolkits    text[] NOT NULL,
    -- BLAKE3 of the secret that lists and deletes it.
    secret_hash bytea NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX repros_forked_from ON repros (forked_from) WHERE forked_from IS NOT NULL;

CREATE FUNCTION refuse_edit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'a repro never changes: fork it instead';
END $$;
CREATE TRIGGER repros_never_change BEFORE UPDATE OF id, document, manifest ON repros
    FOR EACH ROW EXECUTE FUNCTION refuse_edit();

-- One question asked of a repro, on the fleet of that day: a sweep, a bisection, a campaign of injections.
CREATE TABLE runs (
    id          text PRIMARY KEY,
    repro_id    text NOT NULL REFERENCES repros ON DELETE CASCADE,
    kind        text NOT NULL,
    request     json NOT NULL,
    -- While it is open, its jobs say where it stands.
    state       text NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'done', 'rejected', 'cancelled', 'failed')),
    -- It was asked for with a token, so a worker may fetch toolkits for it.
    may_fetch   boolean NOT NULL DEFAULT false,
    -- The most that any of its jobs took.
    attempts    integer NOT NULL DEFAULT 0,
    -- Packed.
    result      bytea,
    -- Packed: a sweep's report without the values that only a cell's own page shows.
    outline     bytea,
    -- A sweep's report in brief, for lists.
    summary     json,
    -- Why it was rejected or failed.
    error       json,
    -- Why its result is not to be trusted after all.
    doubt       text,
    created_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz,
    CONSTRAINT done_has_result CHECK (state <> 'done' OR result IS NOT NULL)
);
CREATE INDEX runs_repro ON runs (repro_id, created_at);
CREATE INDEX runs_open ON runs (created_at) WHERE state = 'open';

-- The repros that their submitters made public.
CREATE TABLE listings (
    position     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    repro_id     text NOT NULL UNIQUE REFERENCES repros ON DELETE CASCADE,
    repro_words  tsvector NOT NULL,
    -- These three are of its latest report. A tag is such as 'verdict=reproduced' or 'toolkit=12.4'.
    report_words tsvector NOT NULL DEFAULT '',
    tags         text[] NOT NULL DEFAULT '{}',
    summary      json
);
CREATE INDEX listings_words ON listings USING gin ((repro_words || report_words));
CREATE INDEX listings_tags ON listings USING gin (tags);

-- The runs of the last hour. Apart from `runs`, so that deleting a repro gives no allowance back.
CREATE TABLE admissions (
    submitter   text NOT NULL,
    admitted_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX admissions_submitter ON admissions (submitter, admitted_at);

CREATE TABLE tokens (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name       text NOT NULL,
    role       text NOT NULL CHECK (role IN ('worker', 'submit')),
    -- BLAKE3 of the token.
    hash       bytea NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

-- One card of a worker process, or a process with none, from its hello until it leaves or is long silent.
CREATE TABLE workers (
    id        text PRIMARY KEY,
    token_id  bigint NOT NULL REFERENCES tokens ON DELETE CASCADE,
    name      text NOT NULL,
    version   text NOT NULL,
    kinds     text[] NOT NULL,
    machine   json NOT NULL,
    -- Its card's model.
    device    text,
    -- Every name by which a repro may ask for one of them: 12, 12.4 and 12.4.131.
    toolkits  text[] NOT NULL,
    draining  boolean NOT NULL DEFAULT false,
    -- Why its card is no longer used.
    set_aside text,
    seen_at   timestamptz NOT NULL DEFAULT now()
);

-- A worker is seen at each poll and heartbeat, at most two seconds apart.
CREATE VIEW ready_workers AS
    SELECT id, kinds, device, toolkits FROM workers
    WHERE seen_at > now() - interval '10 seconds' AND NOT draining AND set_aside IS NULL;

-- The part of a run that one worker does. The queue is the rows that are 'queued'.
CREATE TABLE jobs (
    id               bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id           text NOT NULL REFERENCES runs ON DELETE CASCADE,
    kind             text NOT NULL,
    -- A sweep's first job runs the emulator and one card. Each further GPU model gets a job with this set.
    card_only        boolean NOT NULL DEFAULT false,
    -- The GPU model that it must run on.
    device           text,
    -- These two only choose among the workers that could take it.
    wants_card       boolean NOT NULL,
    toolkits         text[] NOT NULL,
    -- Forgotten when the run ends.
    submitter        text,
    -- The queue's order. Each submitter's jobs have successive turns, so submitters alternate.
    turn             bigint NOT NULL,
    state            text NOT NULL DEFAULT 'queued'
                     CHECK (state IN ('queued', 'running', 'done', 'rejected', 'cancelled', 'failed')),
    not_before       timestamptz NOT NULL DEFAULT now(),
    -- Since when no ready worker could have taken it.
    stranded_at      timestamptz,
    -- Counted at the claim, so that a job that kills its worker is counted too.
    attempts         integer NOT NULL DEFAULT 0,
    -- Who holds it, or who did it.
    worker_id        text REFERENCES workers ON DELETE SET NULL,
    -- The fencing token: random, and new at each claim.
    lease            text UNIQUE,
    lease_expires_at timestamptz,
    -- Packed. These two are kept only until the run ends.
    progress         bytea,
    result           bytea,
    -- For the submitter: why it was rejected or failed.
    error            json,
    -- For the operator: why the last attempt ended without a result.
    last_failure     text,
    finished_at      timestamptz,
    CONSTRAINT leased_while_running CHECK ((state = 'running') = (lease IS NOT NULL))
);
CREATE INDEX jobs_run ON jobs (run_id);
CREATE INDEX jobs_queued ON jobs (turn, id) WHERE state = 'queued';
CREATE INDEX jobs_running ON jobs (id) WHERE state = 'running';
CREATE INDEX jobs_worker ON jobs (worker_id) WHERE worker_id IS NOT NULL;

-- Servers wake their workers' polls on one channel, and those who watch a repro on the other.
CREATE FUNCTION announce_job() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.state = 'queued' THEN
        NOTIFY warpdiff_queue;
    END IF;
    PERFORM pg_notify('warpdiff_repro', repro_id) FROM runs WHERE id = NEW.run_id;
    RETURN NULL;
END $$;
CREATE TRIGGER jobs_announce AFTER INSERT OR UPDATE OF state, progress ON jobs
    FOR EACH ROW EXECUTE FUNCTION announce_job();

-- Outputs, expected outputs and PTX, once for each content: most cells of a sweep give the same bytes.
CREATE TABLE blobs (
    -- BLAKE3 of the contents, which the server works out itself.
    digest     bytea PRIMARY KEY,
    size       bigint NOT NULL,
    -- One zstd frame; null once it has expired.
    compressed bytea,
    -- When a run last gave it.
    used_at    timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX blobs_large ON blobs (used_at) WHERE octet_length(compressed) > 65536;

-- A blob is served through a repro that names it, and is deleted once none does.
CREATE TABLE repro_blobs (
    repro_id text NOT NULL REFERENCES repros ON DELETE CASCADE,
    digest   bytea NOT NULL REFERENCES blobs,
    PRIMARY KEY (repro_id, digest)
);
CREATE INDEX repro_blobs_digest ON repro_blobs (digest);

-- Postgres would only waste time in compressing these again.
ALTER TABLE blobs ALTER compressed SET STORAGE EXTERNAL;
ALTER TABLE repros ALTER document SET STORAGE EXTERNAL;
ALTER TABLE runs ALTER result SET STORAGE EXTERNAL, ALTER outline SET STORAGE EXTERNAL;
ALTER TABLE jobs ALTER progress SET STORAGE EXTERNAL, ALTER result SET STORAGE EXTERNAL;

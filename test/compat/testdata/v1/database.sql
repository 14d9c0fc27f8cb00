--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: sandbox_apply(text, bigint, bigint, boolean, integer, text[], boolean[], bytea[], text[], integer[], bigint[], bytea[], text[], integer[], bigint[], bytea[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.sandbox_apply(p_company text, p_seq bigint, p_token bigint, p_keep boolean, p_pieces integer, p_paths text[], p_rewritten boolean[], p_contents bytea[], p_old_kinds text[], p_old_modes integer[], p_old_mtimes bigint[], p_old_refs bytea[], p_new_kinds text[], p_new_modes integer[], p_new_mtimes bigint[], p_new_refs bytea[], OUT clashes text[], OUT clash_bytes bigint) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '200ms'
    AS $$
#variable_conflict use_variable
DECLARE
    small    CONSTANT integer := 131072;
    owner_id text := p_company::text;
    -- Whether each path has a row in the files table.
    has_row  boolean[] := array_fill(false, ARRAY[cardinality(p_paths)]);
    rows_had integer := 0;
    affected integer;
    inserts  integer := 0;
    c        record;
    row_path text;
    body     bytea;
    hash     bytea;
    clash    boolean;
    ignored  text := set_config('sandbox.committing', 'on', true);
BEGIN
    IF p_pieces > 0 THEN
        IF p_pieces <> (SELECT count(*) FROM sandbox_staging s WHERE s.token = p_token) THEN
            RETURN;
        END IF;
    END IF;
    clashes := '{}';
    clash_bytes := 0;

    FOR c IN
        SELECT * FROM unnest(p_paths, p_rewritten, p_contents, p_old_kinds, p_old_modes, p_old_mtimes, p_old_refs,
                             p_new_kinds, p_new_modes, p_new_mtimes, p_new_refs) WITH ORDINALITY
            u (path, rewritten, content, old_kind, old_mode, old_mtime, old_ref, new_kind, new_mode, new_mtime, new_ref, n)
        WHERE u.rewritten
    LOOP
        IF c.new_kind = 'none' THEN
            DELETE FROM sandbox_entries e WHERE e.company = p_company AND e.path = c.path;
            -- A row with a folder's path was skipped as bad, and stays.
            CONTINUE WHEN c.old_kind = 'dir';
        END IF;
        row_path := '' || c.path;

        -- NOWAIT, so that the host's transaction can never be found waiting for one that waits for it.
        FOR body IN
            SELECT coalesce(t."content", '') FROM "public"."modelvfs" t
            WHERE t."company_id" = owner_id AND t."path" = row_path FOR NO KEY UPDATE NOWAIT
        LOOP
            hash := sha256(body);
            clash := hash <> c.old_ref AND hash <> c.new_ref;
            IF clash THEN
                clashes := clashes || c.path;
                clash_bytes := clash_bytes + length(body);
            END IF;
            INSERT INTO sandbox_versions (seq, path, old_kind, old_mode, old_mtime, old_ref, old_content,
                                          new_kind, new_mode, new_mtime, new_ref, new_content)
            VALUES (p_seq, c.path, 'file',
                    CASE WHEN c.old_kind = 'file' THEN c.old_mode ELSE 420 END,
                    CASE WHEN hash = c.old_ref THEN c.old_mtime ELSE (extract(epoch FROM now()) * 1e9)::bigint END,
                    hash, CASE WHEN p_keep OR clash THEN body END,
                    c.new_kind, c.new_mode, c.new_mtime, c.new_ref, CASE WHEN length(c.content) <= small THEN c.content END);
        END LOOP;

        IF NOT FOUND THEN
            inserts := inserts + (c.new_kind = 'file')::integer;
            IF c.old_kind = 'file' AND c.new_kind <> 'none' THEN
                clashes := clashes || c.path;
            END IF;
            CONTINUE;
        END IF;
        has_row[c.n] := true;
        rows_had := rows_had + 1;
        IF c.new_kind = 'file' THEN
            body := c.content;
            IF body IS NULL THEN
                SELECT s.data INTO body FROM sandbox_staged(p_token, c.n) s;
            END IF;
            UPDATE "public"."modelvfs" t SET "content" = body WHERE t."company_id" = owner_id AND t."path" = row_path;
        ELSE
            DELETE FROM "public"."modelvfs" t WHERE t."company_id" = owner_id AND t."path" = row_path;
        END IF;
        IF NOT FOUND AND hash <> c.new_ref THEN
            RAISE 'a trigger or rule on the table of files skipped the change to %', to_json(c.path);
        END IF;
    END LOOP;

    -- If the host has inserted one of these meanwhile, the unique index fails us, and the retry finds it.
    IF inserts > 0 THEN
        INSERT INTO "public"."modelvfs" ("company_id", "path", "content")
        SELECT owner_id, '' || u.path, coalesce(u.content, (SELECT s.data FROM sandbox_staged(p_token, u.n) s))
        FROM unnest(p_paths, p_rewritten, p_contents, p_new_kinds, has_row) WITH ORDINALITY u (path, rewritten, content, kind, had, n)
        WHERE u.rewritten AND u.kind = 'file' AND NOT u.had;
        GET DIAGNOSTICS affected = ROW_COUNT;
        IF affected < inserts THEN
            RAISE 'a trigger or rule on the table of files skipped % of the new files', inserts - affected;
        END IF;
    END IF;

    IF rows_had < cardinality(p_paths) THEN
        INSERT INTO sandbox_versions (seq, path, old_kind, old_mode, old_mtime, old_ref,
                                      new_kind, new_mode, new_mtime, new_ref, new_content)
        SELECT p_seq, u.path, CASE WHEN u.rewritten AND u.old_kind = 'file' THEN 'none' ELSE u.old_kind END,
               u.old_mode, u.old_mtime, CASE WHEN u.rewritten AND u.old_kind = 'file' THEN '' ELSE u.old_ref END,
               u.new_kind, u.new_mode, u.new_mtime, u.new_ref, CASE WHEN length(u.content) <= small THEN u.content END
        FROM unnest(p_paths, p_rewritten, p_contents, p_old_kinds, p_old_modes, p_old_mtimes, p_old_refs,
                    p_new_kinds, p_new_modes, p_new_mtimes, p_new_refs, has_row)
            u (path, rewritten, content, old_kind, old_mode, old_mtime, old_ref, new_kind, new_mode, new_mtime, new_ref, had)
        WHERE NOT u.had;
    END IF;

    INSERT INTO sandbox_entries (company, path, kind, mode, mtime, target, written_at)
    SELECT p_company, u.path, u.kind, u.mode, u.mtime, CASE WHEN u.kind = 'link' THEN u.ref END, clock_timestamp()
    FROM unnest(p_paths, p_new_kinds, p_new_modes, p_new_mtimes, p_new_refs) u (path, kind, mode, mtime, ref)
    WHERE u.kind <> 'none'
    ON CONFLICT (company, path) DO UPDATE SET
        kind = excluded.kind, mode = excluded.mode, mtime = excluded.mtime, target = excluded.target, written_at = excluded.written_at;

    INSERT INTO sandbox_changes (company, token, paths) VALUES (p_company, p_token, p_paths);
    IF p_pieces > 0 THEN
        -- A worker that has given up deletes them too, perhaps while they were being read.
        DELETE FROM sandbox_staging s WHERE s.token = p_token;
        GET DIAGNOSTICS affected = ROW_COUNT;
        IF affected <> p_pieces THEN
            clashes := NULL;
        END IF;
    END IF;
END
$$;


--
-- Name: sandbox_claim(text, text, bigint, bigint, bytea, bytea, text[], text[], text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.sandbox_claim(p_company text, p_id text, p_counter bigint, p_token bigint, p_reply bytea, p_entry bytea, p_labels text[], p_listed text[], p_versions text, p_kept bigint, OUT verdict text, OUT seq bigint) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '200ms'
    AS $$
BEGIN
    IF p_counter IS NOT NULL THEN
        INSERT INTO sandbox_companies AS c (company, counter) VALUES (p_company, p_counter + 1)
        ON CONFLICT (company) DO UPDATE SET counter = c.counter + 1
        WHERE c.counter = p_counter; -- The compare-and-swap.
        IF NOT FOUND THEN
            verdict := 'overtaken';
            RETURN;
        END IF;
    END IF;

    INSERT INTO sandbox_outcomes AS o (company, id, token, reply, entry, labels, paths, versions, kept_bytes)
    VALUES (p_company, p_id, p_token, p_reply, p_entry, p_labels, p_listed, p_versions, p_kept)
    ON CONFLICT (company, id) DO NOTHING -- The first outcome wins.
    RETURNING o.seq INTO seq;
    verdict := CASE WHEN FOUND THEN 'stored' ELSE 'answered' END;
END
$$;


--
-- Name: sandbox_commit(text, text, bigint, bigint, bytea, bytea, text[], text[], text, bigint, boolean, integer, text[], boolean[], bytea[], text[], integer[], bigint[], bytea[], text[], integer[], bigint[], bytea[], text, bytea); Type: PROCEDURE; Schema: public; Owner: -
--

CREATE PROCEDURE public.sandbox_commit(IN p_company text, IN p_id text, IN p_counter bigint, IN p_token bigint, IN p_reply bytea, IN p_entry bytea, IN p_labels text[], IN p_listed text[], IN p_versions text, IN p_kept bigint, IN p_yield boolean, IN p_pieces integer, IN p_paths text[], IN p_rewritten boolean[], IN p_contents bytea[], IN p_old_kinds text[], IN p_old_modes integer[], IN p_old_mtimes bigint[], IN p_old_refs bytea[], IN p_new_kinds text[], IN p_new_modes integer[], IN p_new_mtimes bigint[], IN p_new_refs bytea[], INOUT verdict text DEFAULT NULL::text, INOUT detail bytea DEFAULT NULL::bytea)
    LANGUAGE plpgsql
    AS $$
DECLARE
    claim   record;
    applied record;
    named   text;
    list    CONSTANT bytea := '"warnings":[';
    at      integer;
BEGIN
    claim := sandbox_claim(p_company, p_id, p_counter, p_token, p_reply, p_entry, p_labels, p_listed, p_versions, p_kept);
    verdict := claim.verdict;
    IF verdict = 'stored' AND p_paths IS NOT NULL THEN
        applied := sandbox_apply(p_company, claim.seq, p_token, p_versions = 'kept', p_pieces, p_paths, p_rewritten, p_contents,
            p_old_kinds, p_old_modes, p_old_mtimes, p_old_refs, p_new_kinds, p_new_modes, p_new_mtimes, p_new_refs);
        IF applied.clashes IS NULL THEN
            verdict := 'unstaged';
        ELSIF cardinality(applied.clashes) > 0 THEN
            SELECT string_agg(to_json(left(p, 200))::text, ', ') INTO named FROM unnest(applied.clashes[:10]) p;
            IF cardinality(applied.clashes) > 10 THEN
                named := format('%s and %s more', named, cardinality(applied.clashes) - 10);
            END IF;
            IF p_yield THEN
                verdict := 'raced';
                detail := convert_to(named, 'UTF8');
            ELSE
                -- Quotes inside strings are escaped, so only the reply's own field can match.
                at := position(list IN p_reply) + length(list);
                detail := overlay(p_reply PLACING convert_to(
                    to_json(named || ' also changed outside the sandbox while this ran; this version won, and the other is in the history')
                    || CASE WHEN substring(p_reply FROM at FOR 1) = ']' THEN '' ELSE ',' END, 'UTF8') FROM at FOR 0);
                UPDATE sandbox_outcomes SET reply = detail, kept_bytes = kept_bytes + applied.clash_bytes
                WHERE company = p_company AND id = p_id;
            END IF;
        END IF;
    END IF;
    IF verdict = 'stored' THEN
        COMMIT;
    ELSE
        ROLLBACK;
    END IF;
END
$$;


--
-- Name: sandbox_decode(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.sandbox_decode(content text) RETURNS bytea
    LANGUAGE plpgsql STABLE STRICT
    AS $$
BEGIN
    IF substring(content FOR 8) = chr(65533) || 'base64:' THEN
        BEGIN
            RETURN decode(substring(content FROM 9), 'base64');
        EXCEPTION WHEN invalid_parameter_value THEN
            NULL;
        END;
    END IF;
    RETURN convert_to(content, 'UTF8');
END
$$;


--
-- Name: sandbox_encode(bytea); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.sandbox_encode(content bytea) RETURNS text
    LANGUAGE plpgsql STABLE STRICT
    AS $$
BEGIN
    IF substring(content FOR 10) <> convert_to(chr(65533) || 'base64:', 'UTF8') THEN
        BEGIN
            RETURN convert_from(content, 'UTF8');
        EXCEPTION WHEN character_not_in_repertoire THEN
            NULL;
        END;
    END IF;
    RETURN chr(65533) || 'base64:' || replace(encode(content, 'base64'), chr(10), '');
END
$$;


--
-- Name: sandbox_log_change(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.sandbox_log_change() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    old_company text COLLATE "C" := left(OLD."company_id"::text, 200);
    new_company text COLLATE "C" := left(NEW."company_id"::text, 200);
    old_path    text COLLATE "C" := OLD."path";
    new_path    text COLLATE "C" := NEW."path";
BEGIN
    IF (old_company, old_path) IS DISTINCT FROM (new_company, new_path) THEN
        INSERT INTO "public".sandbox_changes (company, path)
        SELECT * FROM (VALUES (old_company, old_path), (new_company, new_path)) v (company, path)
        WHERE v.company IS NOT NULL AND v.path IS NOT NULL;
    ELSIF TG_OP = 'TRUNCATE' THEN
        UPDATE "public".sandbox_state SET truncations = truncations + 1;
    ELSIF OLD."content" IS DISTINCT FROM NEW."content" AND new_company IS NOT NULL AND new_path IS NOT NULL THEN
        INSERT INTO "public".sandbox_changes (company, path) VALUES (new_company, new_path);
    END IF;
    RETURN NULL;
END
$$;


--
-- Name: sandbox_look(text, text, text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.sandbox_look(p_company text, p_id text, p_since text, p_own bigint, OUT snapshot text, OUT epoch text, OUT counter bigint, OUT purges bigint, OUT installed_at timestamp with time zone, OUT reply bytea, OUT started boolean, OUT changed text[]) RETURNS record
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    most    CONSTANT integer := 50000;
    since   pg_snapshot := nullif(p_since, '')::pg_snapshot;
    present pg_snapshot := pg_current_snapshot();
    pruned  xid8;
    logged  boolean;
    logger  text;
BEGIN
    -- The epoch moves with whatever changes rows behind the log's back: a restart, which may be a
    -- failover or a recovery to an earlier time; tables made again from a dump; TRUNCATE; and a trigger
    -- that was off for a while, which gives its catalog row a new xmin.
    SELECT present::text,
           concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), s.truncations,
                     pg_relation_filenode('"public"."modelvfs"'), pg_relation_filenode('sandbox_changes')),
           (SELECT g.xmin::text FROM pg_trigger g
            WHERE g.tgrelid = '"public"."modelvfs"'::regclass AND g.tgname = 'sandbox_log_change' AND g.tgenabled IN ('O', 'A')),
           coalesce(c.counter, 0), coalesce(c.purges, 0), s.installed_at, s.pruned_xid,
           (SELECT o.reply FROM sandbox_outcomes o WHERE o.company = p_company AND o.id = p_id),
           EXISTS (SELECT FROM sandbox_starts b WHERE b.company = p_company AND b.id = p_id),
           since IS NOT NULL AND (pg_snapshot_xmin(since) < pg_snapshot_xmax(since) OR EXISTS (
               SELECT FROM sandbox_changes l
               WHERE l.company = p_company AND l.xid >= pg_snapshot_xmax(since) AND l.token IS DISTINCT FROM p_own))
    INTO snapshot, epoch, logger, counter, purges, installed_at, pruned, reply, started, logged
    FROM sandbox_state s LEFT JOIN sandbox_companies c ON c.company = p_company
    WHERE s.one;
    epoch := concat(epoch, ' ', logger);

    -- Transaction ids from the future came with a dump of another server.
    IF since IS NULL OR logger IS NULL OR pruned >= pg_snapshot_xmin(since) AND pruned < pg_snapshot_xmax(present) THEN
        RETURN;
    END IF;
    changed := '{}';
    IF logged THEN
        changed := ARRAY(
            SELECT DISTINCT coalesce(l.path, '' || u.path)
            FROM (
                SELECT l.* FROM sandbox_changes l
                WHERE l.company = p_company AND l.xid >= pg_snapshot_xmax(since) AND l.xid < pg_snapshot_xmax(present)
                UNION ALL
                -- Transactions that were still open then, and so commit out of order.
                SELECT l.* FROM pg_snapshot_xip(since) x,
                    LATERAL (SELECT * FROM sandbox_changes l WHERE l.company = p_company AND l.xid = x OFFSET 0) l
            ) l LEFT JOIN LATERAL unnest(l.paths) u (path) ON true
            WHERE l.token IS DISTINCT FROM p_own
            LIMIT most);
        IF cardinality(changed) = most THEN
            changed := NULL;
        END IF;
    END IF;
END
$$;


--
-- Name: sandbox_prune(interval, interval, interval, bigint, boolean); Type: PROCEDURE; Schema: public; Owner: -
--

CREATE PROCEDURE public.sandbox_prune(IN p_log_age interval, IN p_history_age interval, IN p_outcome_age interval, IN p_history_bytes bigint, INOUT more boolean DEFAULT false)
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_variable
DECLARE
    batch    CONSTANT integer := 5000;
    state    record;
    gone     record;
    tally    integer := 0;
    newest   xid8 := '0';
    owner_id text;
    row_path text;
BEGIN
    more := false;
    SET LOCAL lock_timeout = '200ms';
    SET LOCAL jit = off;
    IF NOT pg_try_advisory_xact_lock(1684173688, 'sandbox_changes'::regclass::oid::integer) THEN
        RETURN;
    END IF;
    SELECT * INTO state FROM sandbox_state;

    -- History that is too old, and the oldest of each company that has written since the last time.
    FOR gone IN
        (SELECT o.company, o.id, o.seq FROM sandbox_outcomes o
         WHERE o.finished_at < now() - p_history_age AND o.versions IN ('kept', 'partial')
         ORDER BY o.finished_at LIMIT batch)
        UNION
        SELECT h.company, h.id, h.seq
        FROM (SELECT DISTINCT o.company FROM sandbox_outcomes o
              WHERE o.finished_at > state.pruned_at - interval '10 minutes' AND o.kept_bytes > 0) active,
            LATERAL (SELECT o.company, o.id, o.seq, sum(o.kept_bytes) OVER w AS total, row_number() OVER w AS place
                     FROM sandbox_outcomes o
                     WHERE o.company = active.company AND o.entry IS NOT NULL AND o.kept_bytes > 0
                     WINDOW w AS (ORDER BY o.seq DESC)) h
        WHERE h.total > p_history_bytes AND h.place > 1
    LOOP
        DELETE FROM sandbox_versions v WHERE v.seq = gone.seq;
        UPDATE sandbox_outcomes o SET versions = 'pruned', kept_bytes = 0 WHERE o.company = gone.company AND o.id = gone.id;
        tally := tally + 1;
    END LOOP;
    more := tally >= batch;

    DELETE FROM sandbox_outcomes WHERE ctid = ANY (ARRAY(
        SELECT o.ctid FROM sandbox_outcomes o
        WHERE o.finished_at < now() - greatest(p_history_age, p_outcome_age) AND o.versions IN ('none', 'pruned')
        ORDER BY o.finished_at LIMIT batch));
    GET DIAGNOSTICS tally = ROW_COUNT;
    more := more OR tally = batch;
    DELETE FROM sandbox_starts b WHERE b.started_at < now() - p_outcome_age;
    DELETE FROM sandbox_staging s WHERE s.staged_at < now() - interval '1 hour';

    -- The log is the only record of when the host wrote a file, so that moves to the file's entry.
    tally := 0;
    FOR gone IN
        DELETE FROM sandbox_changes WHERE ctid = ANY (ARRAY(
            SELECT l.ctid FROM sandbox_changes l WHERE l.at < now() - p_log_age LIMIT batch))
        RETURNING xid, at, company, path, substr(path, 0 + 1) AS entry
    LOOP
        tally := tally + 1;
        IF gone.xid > newest AND gone.xid < pg_snapshot_xmax(pg_current_snapshot()) THEN
            newest := gone.xid;
        END IF;
        CONTINUE WHEN gone.path IS NULL OR NOT starts_with(gone.path, '') OR octet_length(gone.path) > 2500;
        owner_id := gone.company::text;
        row_path := gone.path;
        IF EXISTS (SELECT FROM "public"."modelvfs" t WHERE t."company_id" = owner_id AND t."path" = row_path) THEN
            INSERT INTO sandbox_entries AS e (company, path, kind, mode, mtime, written_at)
            VALUES (gone.company, gone.entry, 'file', 420, (extract(epoch FROM gone.at) * 1e6)::bigint * 1000, gone.at)
            ON CONFLICT (company, path) DO UPDATE SET mtime = excluded.mtime, written_at = excluded.written_at
            WHERE e.kind = 'file' AND e.written_at < excluded.written_at;
        ELSE
            -- A recent entry may be that of a commit which has only just made the row.
            DELETE FROM sandbox_entries e
            WHERE e.company = gone.company AND e.path = gone.entry AND e.kind = 'file' AND e.written_at < now() - p_log_age;
        END IF;
    END LOOP;
    more := more OR tally = batch;

    IF state.pruned_xid > newest AND state.pruned_xid < pg_snapshot_xmax(pg_current_snapshot()) THEN
        newest := state.pruned_xid;
    END IF;
    UPDATE sandbox_state SET pruned_xid = newest, pruned_at = now();
    COMMIT;
END
$$;


--
-- Name: sandbox_purge(text, boolean); Type: PROCEDURE; Schema: public; Owner: -
--

CREATE PROCEDURE public.sandbox_purge(IN p_company text, IN p_has_rows boolean)
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- Pruning could put back an entry.
    PERFORM pg_advisory_xact_lock(1684173688, 'sandbox_changes'::regclass::oid::integer);
    INSERT INTO sandbox_companies AS c (company, counter, purges) VALUES (p_company, 1, 1)
    ON CONFLICT (company) DO UPDATE SET counter = c.counter + 1, purges = c.purges + 1;

    SET LOCAL lock_timeout = '200ms';
    PERFORM set_config('sandbox.committing', 'on', true);
    IF p_has_rows THEN
        PERFORM FROM "public"."modelvfs" t WHERE t."company_id" = p_company::text FOR UPDATE NOWAIT;
        DELETE FROM "public"."modelvfs" t WHERE t."company_id" = p_company::text;
    END IF;
    DELETE FROM sandbox_versions v USING sandbox_outcomes o WHERE o.company = p_company AND v.seq = o.seq;
    DELETE FROM sandbox_outcomes WHERE company = p_company;
    DELETE FROM sandbox_starts WHERE company = p_company;
    DELETE FROM sandbox_entries WHERE company = p_company;
    DELETE FROM sandbox_changes WHERE company = p_company;
    DELETE FROM sandbox_staging WHERE company = p_company;
    COMMIT;
END
$$;


--
-- Name: sandbox_staged(bigint, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.sandbox_staged(p_token bigint, p_n bigint) RETURNS TABLE(data bytea)
    LANGUAGE sql STABLE
    AS $$
    SELECT string_agg(s.data, '')
    FROM (SELECT data FROM sandbox_staging WHERE token = p_token AND n = p_n ORDER BY piece) s
$$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: modelvfs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.modelvfs (
    company_id text NOT NULL,
    path text NOT NULL,
    content bytea NOT NULL
);
ALTER TABLE ONLY public.modelvfs ALTER COLUMN content SET COMPRESSION lz4;


--
-- Name: sandbox_changes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sandbox_changes (
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    token bigint,
    company text NOT NULL COLLATE pg_catalog."C",
    path text COLLATE pg_catalog."C",
    paths text[] COLLATE pg_catalog."C"
);

ALTER TABLE ONLY public.sandbox_changes REPLICA IDENTITY FULL;


--
-- Name: sandbox_companies; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sandbox_companies (
    company text NOT NULL COLLATE pg_catalog."C",
    counter bigint NOT NULL,
    purges bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');


--
-- Name: sandbox_entries; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sandbox_entries (
    mtime bigint NOT NULL,
    written_at timestamp with time zone NOT NULL,
    mode integer NOT NULL,
    company text NOT NULL COLLATE pg_catalog."C",
    path text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    target bytea
);


--
-- Name: sandbox_migrations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sandbox_migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);


--
-- Name: sandbox_migrations_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.sandbox_migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.sandbox_migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: sandbox_outcomes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sandbox_outcomes (
    seq bigint NOT NULL,
    finished_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    kept_bytes bigint NOT NULL,
    company text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    versions text NOT NULL,
    labels text[] COLLATE pg_catalog."C",
    paths text[] COLLATE pg_catalog."C",
    entry bytea,
    reply bytea NOT NULL,
    token bigint NOT NULL
);
ALTER TABLE ONLY public.sandbox_outcomes ALTER COLUMN reply SET COMPRESSION lz4;


--
-- Name: sandbox_outcomes_seq_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.sandbox_outcomes ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.sandbox_outcomes_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: sandbox_staging; Type: TABLE; Schema: public; Owner: -
--

CREATE UNLOGGED TABLE public.sandbox_staging (
    token bigint NOT NULL,
    n integer NOT NULL,
    piece integer NOT NULL,
    staged_at timestamp with time zone DEFAULT now() NOT NULL,
    company text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL
)
WITH (toast_tuple_target='8160');
ALTER TABLE ONLY public.sandbox_staging ALTER COLUMN data SET STORAGE EXTERNAL;


--
-- Name: sandbox_starts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sandbox_starts (
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    company text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: sandbox_state; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sandbox_state (
    one boolean DEFAULT true NOT NULL,
    binding text DEFAULT ''::text NOT NULL,
    routines text DEFAULT ''::text NOT NULL,
    installed_at timestamp with time zone DEFAULT now() NOT NULL,
    truncations bigint DEFAULT 0 NOT NULL,
    pruned_xid xid8 DEFAULT '0'::xid8 NOT NULL,
    pruned_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    CONSTRAINT sandbox_state_one_check CHECK (one)
);


--
-- Name: sandbox_versions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sandbox_versions (
    seq bigint NOT NULL,
    old_mtime bigint NOT NULL,
    new_mtime bigint NOT NULL,
    old_mode integer NOT NULL,
    new_mode integer NOT NULL,
    path text NOT NULL COLLATE pg_catalog."C",
    old_kind text NOT NULL,
    new_kind text NOT NULL,
    old_ref bytea NOT NULL,
    new_ref bytea NOT NULL,
    old_content bytea,
    new_content bytea
);
ALTER TABLE ONLY public.sandbox_versions ALTER COLUMN old_content SET COMPRESSION lz4;
ALTER TABLE ONLY public.sandbox_versions ALTER COLUMN new_content SET COMPRESSION lz4;

ALTER TABLE ONLY public.sandbox_versions REPLICA IDENTITY FULL;


--
-- Data for Name: modelvfs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.modelvfs (company_id, path, content) FROM stdin;
acme	host.txt	\\x66726f6d2074686520686f73740a
acme	bin/run	\\x780a
acme	binary	\\x00ff
acme	caf�E9	\\x6c6174696e0a
acme	notes.txt	\\x6e65770a
\.


--
-- Data for Name: sandbox_changes; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.sandbox_changes (xid, at, token, company, path, paths) FROM stdin;
730	2026-12-25 07:22:36.996495+00	\N	acme	host.txt	\N
731	2026-12-25 07:22:38.031888+00	151691412832420910	acme	\N	{bin,bin/run,binary,caf�E9,empty,gone.txt,link,notes.txt}
732	2026-12-25 07:22:38.846751+00	300745336800194016	acme	\N	{gone.txt,notes.txt}
\.


--
-- Data for Name: sandbox_companies; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.sandbox_companies (company, counter, purges) FROM stdin;
acme	3	0
\.


--
-- Data for Name: sandbox_entries; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.sandbox_entries (mtime, written_at, mode, company, path, kind, target) FROM stdin;
1798183357975908497	2026-12-25 07:22:38.031639+00	493	acme	bin	dir	\N
1000000000000000000	2026-12-25 07:22:38.031741+00	489	acme	bin/run	file	\N
1798183357962641349	2026-12-25 07:22:38.031751+00	420	acme	binary	file	\N
1798183358003288298	2026-12-25 07:22:38.031757+00	420	acme	caf�E9	file	\N
1798183357975908497	2026-12-25 07:22:38.031762+00	493	acme	empty	dir	\N
1798183358001909503	2026-12-25 07:22:38.031791+00	511	acme	link	link	\\x62696e2f72756e
1798183358824187587	2026-12-25 07:22:38.846646+00	420	acme	notes.txt	file	\N
\.


--
-- Data for Name: sandbox_migrations; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.sandbox_migrations (id, version_id, is_applied, tstamp) FROM stdin;
1	0	t	2026-12-25 07:22:35.780279
2	1	t	2026-12-25 07:22:35.795484
\.


--
-- Data for Name: sandbox_outcomes; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.sandbox_outcomes (seq, finished_at, kept_bytes, company, id, versions, labels, paths, entry, reply, token) FROM stdin;
1	2026-12-25 07:22:38.020598+00	1345	acme	make	kept	{}	{bin/run,binary,caf�E9,gone.txt,link,notes.txt}	\\x7b226964223a226d616b65222c2274797065223a22626173683a65786563757465222c22636f6d6d616e64223a226d6b6469722062696e20656d7074793b206563686f2078205c75303033652062696e2f72756e3b2063686d6f64203735312062696e2f72756e3b20746f756368202d642040313030303030303030302062696e2f72756e3b206c6e202d732062696e2f72756e206c696e6b3b206563686f206c6174696e205c75303033652024276361665c5c333531273b206563686f206f6c64205c7530303365206e6f7465732e7478743b206563686f206261636b205c753030336520676f6e652e747874222c2266696e69736865645f6174223a22303030312d30312d30315430303a30303a30305a222c22696d616765223a227368613235363a63343738333665323135646261626664626666613736383732633333616662306565346535366233393131323032663466353261663236363533613436646561222c22737461747573223a22636f6d706c65746564222c22657869745f636f6465223a302c22636f6d6d6974746564223a747275652c226368616e676573223a7b2263726561746564223a5b2262696e2f72756e222c2262696e617279222c22636166efbfbd4539222c22676f6e652e747874222c226c696e6b222c226e6f7465732e747874225d2c226d6f646966696564223a5b5d2c2264656c65746564223a5b5d7d2c22756e646f61626c65223a66616c73657d	\\x7b2276223a312c22636f6d70616e795f6964223a2261636d65222c226964223a226d616b65222c2268617368223a2230643138363736336338303833383033313734383430643430646436383738656466383331386234643631623362663435363035623232373363336535346437222c22776f726b6572223a22776f726b65722d31222c22617474656d707473223a312c22737461747573223a22636f6d706c65746564222c22657869745f636f6465223a302c227374646f7574223a22222c22737464657272223a22222c227374646f75745f6279746573223a302c227374646572725f6279746573223a302c227472756e6361746564223a66616c73652c22636f6d6d6974746564223a747275652c226368616e676573223a7b2263726561746564223a5b2262696e2f72756e222c2262696e617279222c22636166efbfbd4539222c22676f6e652e747874222c226c696e6b222c226e6f7465732e747874225d2c226d6f646966696564223a5b5d2c2264656c65746564223a5b5d7d2c2266696c6573223a7b2262696e617279223a224150383d227d2c227573616765223a7b226370755f6d73223a31322e3138392c227065616b5f6d656d6f72795f6279746573223a333235363332307d2c2274696d696e6773223a7b2271756575655f6d73223a32312e3533392c22687964726174655f6d73223a3932382e36392c2272756e5f6d73223a35322e3132322c22636f6d6d69745f6d73223a302e3238327d2c227761726e696e6773223a5b5d7d	151691412832420910
2	2026-12-25 07:22:38.841428+00	350	acme	edit	kept	{"\\"ann\\"","\\"chat\\"=\\"7\\""}	{notes.txt,gone.txt}	\\x7b226964223a2265646974222c2274797065223a22626173683a65786563757465222c22757365725f6964223a22616e6e222c226d657461223a7b2263686174223a2237227d2c22636f6d6d616e64223a22636174205c7530303365202e2e2f6e6f7465732e7478743b20726d202e2e2f676f6e652e7478743b206563686f202441205c75303033655c7530303236323b207072696e74662027615c5c305c5c333737273b20657869742033222c2266696e69736865645f6174223a22303030312d30312d30315430303a30303a30305a222c22696d616765223a227368613235363a63343738333665323135646261626664626666613736383732633333616662306565346535366233393131323032663466353261663236363533613436646561222c22737461747573223a22636f6d706c65746564222c22657869745f636f6465223a332c22636f6d6d6974746564223a747275652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b226e6f7465732e747874225d2c2264656c65746564223a5b22676f6e652e747874225d7d2c22756e646f61626c65223a66616c73657d	\\x7b2276223a312c22636f6d70616e795f6964223a2261636d65222c226964223a2265646974222c2268617368223a2231336464323832316132376533346461366232626332346237616338316261376562366433346663613061306165373366333661633465616439333231343166222c22776f726b6572223a22776f726b65722d31222c22617474656d707473223a312c22737461747573223a22636f6d706c65746564222c22657869745f636f6465223a332c227374646f7574223a22615c7530303030efbfbd222c22737464657272223a22c3a95c6e222c227374646f75745f6279746573223a332c227374646572725f6279746573223a332c227472756e6361746564223a66616c73652c22636f6d6d6974746564223a747275652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b226e6f7465732e747874225d2c2264656c65746564223a5b22676f6e652e747874225d7d2c227573616765223a7b226370755f6d73223a362e3438382c227065616b5f6d656d6f72795f6279746573223a333231393435367d2c2274696d696e6773223a7b2271756575655f6d73223a322e31312c22687964726174655f6d73223a3736362e3239332c2272756e5f6d73223a32362e34362c22636f6d6d69745f6d73223a302e3130367d2c227761726e696e6773223a5b5d7d	300745336800194016
3	2026-12-25 07:22:38.870937+00	0	acme	dry	none	{}	{notes.txt}	\\x7b226964223a22647279222c2274797065223a22626173683a65786563757465222c22636f6d6d616e64223a226563686f206472616674205c75303033655c7530303365206e6f7465732e7478743b207365712031303030222c2266696e69736865645f6174223a22303030312d30312d30315430303a30303a30305a222c22696d616765223a227368613235363a63343738333665323135646261626664626666613736383732633333616662306565346535366233393131323032663466353261663236363533613436646561222c22737461747573223a22636f6d706c65746564222c22657869745f636f6465223a302c22636f6d6d6974746564223a66616c73652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b226e6f7465732e747874225d2c2264656c65746564223a5b5d7d2c22756e646f61626c65223a66616c73657d	\\x7b2276223a312c22636f6d70616e795f6964223a2261636d65222c226964223a22647279222c2268617368223a2237306434646135373561306130336235386437633233643466616461313862653566383262613033333664383932363064663464396131366539633332366538222c22776f726b6572223a22776f726b65722d31222c22617474656d707473223a312c22737461747573223a22636f6d706c65746564222c22657869745f636f6465223a302c227374646f7574223a22315c6e325c6e335c6e345c6e355c6e365c6e375c6e385c6e5c6e5b2e2e2e2033383631206279746573206f6d6974746564202e2e2e5d5c6e39375c6e3939385c6e3939395c6e313030305c6e222c22737464657272223a22222c227374646f75745f6279746573223a333839332c227374646572725f6279746573223a302c227472756e6361746564223a747275652c22636f6d6d6974746564223a66616c73652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b226e6f7465732e747874225d2c2264656c65746564223a5b5d7d2c226469666673223a5b7b2270617468223a226e6f7465732e747874222c226368616e6765223a226d6f646966696564222c2264696666223a222d2d2d20612f6e6f7465732e7478745c6e2b2b2b20622f6e6f7465732e7478745c6e4040202d31202b312c322040405c6e206e65775c6e2b64726166745c6e227d5d2c227573616765223a7b226370755f6d73223a332e3738342c227065616b5f6d656d6f72795f6279746573223a333231393435367d2c2274696d696e6773223a7b2271756575655f6d73223a322e3733392c22687964726174655f6d73223a302e38312c2272756e5f6d73223a31312e3536392c22636f6d6d69745f6d73223a332e3039377d2c227761726e696e6773223a5b5d7d	7406368429107929693
4	2026-12-25 07:22:39.89796+00	0	acme	slow	none	{}	\N	\\x7b226964223a22736c6f77222c2274797065223a22626173683a65786563757465222c22636f6d6d616e64223a226563686f20736f206661723b20736c6565702039222c2266696e69736865645f6174223a22303030312d30312d30315430303a30303a30305a222c22696d616765223a227368613235363a63343738333665323135646261626664626666613736383732633333616662306565346535366233393131323032663466353261663236363533613436646561222c22737461747573223a2274696d65645f6f7574222c22657869745f636f6465223a6e756c6c2c22636f6d6d6974746564223a747275652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b5d2c2264656c65746564223a5b5d7d2c22756e646f61626c65223a66616c73657d	\\x7b2276223a312c22636f6d70616e795f6964223a2261636d65222c226964223a22736c6f77222c2268617368223a2230383463336466343933373437663365613332363938323732666366663462326133376163653830363630356139666462363235386438616663383338336632222c22776f726b6572223a22776f726b65722d31222c22617474656d707473223a312c22737461747573223a2274696d65645f6f7574222c22657869745f636f6465223a6e756c6c2c227374646f7574223a22736f206661725c6e222c22737464657272223a22222c227374646f75745f6279746573223a372c227374646572725f6279746573223a302c227472756e6361746564223a66616c73652c22636f6d6d6974746564223a747275652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b5d2c2264656c65746564223a5b5d7d2c227573616765223a7b226370755f6d73223a31302e3830332c227065616b5f6d656d6f72795f6279746573223a333231393435367d2c2274696d696e6773223a7b2271756575655f6d73223a332e3532312c22687964726174655f6d73223a382e3832342c2272756e5f6d73223a313030322e3531332c22636f6d6d69745f6d73223a302e3031367d2c227761726e696e6773223a5b5d2c226572726f72223a7b22636f6465223a2274696d65645f6f7574222c226d657373616765223a2274686520636f6d6d616e64207761732073746f70706564206166746572206974732074696d656f7574206f662031303030206d733b20646f206c65737320696e206f6e6520636f6d6d616e642c206f722072616973652074696d656f75745f6d7320286174206d6f73742031323030303029227d7d	6177924145202207753
5	2026-12-25 07:22:39.922506+00	0	acme	late	none	{}	\N	\\x7b226964223a226c617465222c2274797065223a22626173683a65786563757465222c22636f6d6d616e64223a2274727565222c2266696e69736865645f6174223a22303030312d30312d30315430303a30303a30305a222c22737461747573223a2265787069726564222c22657869745f636f6465223a6e756c6c2c22636f6d6d6974746564223a66616c73652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b5d2c2264656c65746564223a5b5d7d2c22756e646f61626c65223a66616c73657d	\\x7b2276223a312c22636f6d70616e795f6964223a2261636d65222c226964223a226c617465222c2268617368223a2235306461313336343065643739336133663237616365646636373761383462366562323365623232626562616338623265336665346662343835303532623632222c22776f726b6572223a22776f726b65722d31222c22617474656d707473223a302c22737461747573223a2265787069726564222c22657869745f636f6465223a6e756c6c2c227374646f7574223a22222c22737464657272223a22222c227374646f75745f6279746573223a302c227374646572725f6279746573223a302c227472756e6361746564223a66616c73652c22636f6d6d6974746564223a66616c73652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b5d2c2264656c65746564223a5b5d7d2c227573616765223a7b226370755f6d73223a302c227065616b5f6d656d6f72795f6279746573223a307d2c2274696d696e6773223a7b2271756575655f6d73223a31312e3332392c22687964726174655f6d73223a302c2272756e5f6d73223a302c22636f6d6d69745f6d73223a307d2c227761726e696e6773223a5b5d2c226572726f72223a7b22636f6465223a2265787069726564222c226d657373616765223a22746865207265717565737420776169746564207061737420657870697265735f61742c20626568696e642074686520636f6d70616e792773206f7468657220636f6d6d616e6473206f7220666f722061206672656520776f726b65722c20616e6420646964206e6f742072756e3b2073656e6420697420616761696e20776974682061206e6577206964227d7d	793824903843733977
6	2026-12-25 07:22:39.929272+00	0	acme	bad	none	{}	\N	\\x7b226964223a22626164222c2274797065223a22626173683a65786563757465222c22636f6d6d616e64223a22222c2266696e69736865645f6174223a22303030312d30312d30315430303a30303a30305a222c22737461747573223a2272656a6563746564222c22657869745f636f6465223a6e756c6c2c22636f6d6d6974746564223a66616c73652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b5d2c2264656c65746564223a5b5d7d2c22756e646f61626c65223a66616c73657d	\\x7b2276223a312c22636f6d70616e795f6964223a2261636d65222c226964223a22626164222c2268617368223a2238346364356433343936373830366134323536663763626435356132353965626230653161383835323131383761343532343238393064656562623033386630222c22776f726b6572223a22776f726b65722d31222c22617474656d707473223a302c22737461747573223a2272656a6563746564222c22657869745f636f6465223a6e756c6c2c227374646f7574223a22222c22737464657272223a22222c227374646f75745f6279746573223a302c227374646572725f6279746573223a302c227472756e6361746564223a66616c73652c22636f6d6d6974746564223a66616c73652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b5d2c2264656c65746564223a5b5d7d2c227573616765223a7b226370755f6d73223a302c227065616b5f6d656d6f72795f6279746573223a307d2c2274696d696e6773223a7b2271756575655f6d73223a312e3433312c22687964726174655f6d73223a302c2272756e5f6d73223a302c22636f6d6d69745f6d73223a307d2c227761726e696e6773223a5b5d2c226572726f72223a7b22636f6465223a22756e6b6e6f776e5f6669656c64222c226d657373616765223a22756e6b6e6f776e206669656c64205c22636f6d69745c223b20746865206669656c64732061726520762c20636f6d70616e795f69642c2069642c20757365725f69642c206d6574612c20657870697265735f61742c20636f6d6d616e642c2074696d656f75745f6d732c20737464696e2c20656e762c206377642c206d61785f6f75747075745f62797465732c2069736f6c6174696f6e2c206e6574776f726b2c20636f6d6d69742c2066696c65732c20636f6c6c6563742c2073747265616d227d7d	4352410101075452263
7	2026-12-25 07:22:39.943196+00	0	acme	history	none	\N	\N	\N	\\x7b2276223a312c22636f6d70616e795f6964223a2261636d65222c226964223a22686973746f7279222c2268617368223a2232323338333535373133383461613261383930353165346130323930363132373631313662306636636333306432373733376639363732346663323032646264222c22776f726b6572223a22776f726b65722d31222c22617474656d707473223a312c22737461747573223a22636f6d706c65746564222c22657869745f636f6465223a6e756c6c2c227374646f7574223a22222c22737464657272223a22222c227374646f75745f6279746573223a302c227374646572725f6279746573223a302c227472756e6361746564223a66616c73652c22636f6d6d6974746564223a66616c73652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b5d2c2264656c65746564223a5b5d7d2c22686973746f7279223a5b7b226964223a2265646974222c2274797065223a22626173683a65786563757465222c22757365725f6964223a22616e6e222c226d657461223a7b2263686174223a2237227d2c22636f6d6d616e64223a22636174203e202e2e2f6e6f7465732e7478743b20726d202e2e2f676f6e652e7478743b206563686f202441203e26323b207072696e74662027615c5c305c5c333737273b20657869742033222c2266696e69736865645f6174223a22323032362d31322d32355430373a32323a33382e3834313432385a222c22696d616765223a227368613235363a63343738333665323135646261626664626666613736383732633333616662306565346535366233393131323032663466353261663236363533613436646561222c22737461747573223a22636f6d706c65746564222c22657869745f636f6465223a332c22636f6d6d6974746564223a747275652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b226e6f7465732e747874225d2c2264656c65746564223a5b22676f6e652e747874225d7d2c22756e646f61626c65223a747275657d5d2c226e6578745f637572736f72223a2232222c227573616765223a7b226370755f6d73223a302c227065616b5f6d656d6f72795f6279746573223a307d2c2274696d696e6773223a7b2271756575655f6d73223a332e3937332c22687964726174655f6d73223a302c2272756e5f6d73223a302c22636f6d6d69745f6d73223a307d2c227761726e696e6773223a5b5d7d	6939686553624059011
8	2026-12-25 07:22:39.956677+00	0	acme	diff	none	\N	\N	\N	\\x7b2276223a312c22636f6d70616e795f6964223a2261636d65222c226964223a2264696666222c2268617368223a2234393331383639666461346137656537363134646566343366306663343162653837326561323034333038336232663634623636623333393535643439323239222c22776f726b6572223a22776f726b65722d31222c22617474656d707473223a312c22737461747573223a22636f6d706c65746564222c22657869745f636f6465223a6e756c6c2c227374646f7574223a22222c22737464657272223a22222c227374646f75745f6279746573223a302c227374646572725f6279746573223a302c227472756e6361746564223a66616c73652c22636f6d6d6974746564223a66616c73652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b226e6f7465732e747874225d2c2264656c65746564223a5b22676f6e652e747874225d7d2c226469666673223a5b7b2270617468223a22676f6e652e747874222c226368616e6765223a2264656c65746564222c2264696666223a222d2d2d20612f676f6e652e7478745c6e2b2b2b202f6465762f6e756c6c5c6e4040202d31202b302c302040405c6e2d6261636b5c6e227d2c7b2270617468223a226e6f7465732e747874222c226368616e6765223a226d6f646966696564222c2264696666223a222d2d2d20612f6e6f7465732e7478745c6e2b2b2b20622f6e6f7465732e7478745c6e4040202d31202b312040405c6e2d6f6c645c6e2b6e65775c6e227d5d2c227573616765223a7b226370755f6d73223a302c227065616b5f6d656d6f72795f6279746573223a307d2c2274696d696e6773223a7b2271756575655f6d73223a342e3735332c22687964726174655f6d73223a302c2272756e5f6d73223a302c22636f6d6d69745f6d73223a307d2c227761726e696e6773223a5b5d7d	9094299393220331772
9	2026-12-25 07:22:39.980202+00	0	acme	undo	none	{}	{gone.txt,notes.txt}	\\x7b226964223a22756e646f222c2274797065223a22776f726b73706163653a756e646f222c22636f6d6d616e64223a22756e646f2065646974222c2266696e69736865645f6174223a22303030312d30312d30315430303a30303a30305a222c22737461747573223a22636f6d706c65746564222c22657869745f636f6465223a6e756c6c2c22636f6d6d6974746564223a66616c73652c226368616e676573223a7b2263726561746564223a5b22676f6e652e747874225d2c226d6f646966696564223a5b226e6f7465732e747874225d2c2264656c65746564223a5b5d7d2c22756e646f61626c65223a66616c73657d	\\x7b2276223a312c22636f6d70616e795f6964223a2261636d65222c226964223a22756e646f222c2268617368223a2265643938363266613161633433383666646665363165653936366536653565663664333437663933303831303035366264313838373135636239313937353538222c22776f726b6572223a22776f726b65722d31222c22617474656d707473223a312c22737461747573223a22636f6d706c65746564222c22657869745f636f6465223a6e756c6c2c227374646f7574223a22222c22737464657272223a22222c227374646f75745f6279746573223a302c227374646572725f6279746573223a302c227472756e6361746564223a66616c73652c22636f6d6d6974746564223a66616c73652c226368616e676573223a7b2263726561746564223a5b22676f6e652e747874225d2c226d6f646966696564223a5b226e6f7465732e747874225d2c2264656c65746564223a5b5d7d2c226469666673223a5b7b2270617468223a22676f6e652e747874222c226368616e6765223a2263726561746564222c2264696666223a222d2d2d202f6465762f6e756c6c5c6e2b2b2b20622f676f6e652e7478745c6e4040202d302c30202b312040405c6e2b6261636b5c6e227d2c7b2270617468223a226e6f7465732e747874222c226368616e6765223a226d6f646966696564222c2264696666223a222d2d2d20612f6e6f7465732e7478745c6e2b2b2b20622f6e6f7465732e7478745c6e4040202d31202b312040405c6e2d6e65775c6e2b6f6c645c6e227d5d2c227573616765223a7b226370755f6d73223a302c227065616b5f6d656d6f72795f6279746573223a307d2c2274696d696e6773223a7b2271756575655f6d73223a332e3334362c22687964726174655f6d73223a302e3736352c2272756e5f6d73223a31312e3439362c22636f6d6d69745f6d73223a322e3830357d2c227761726e696e6773223a5b5d7d	4997745384643330190
10	2026-12-25 07:22:40.003523+00	0	acme	restore	none	{}	{notes.txt}	\\x7b226964223a22726573746f7265222c2274797065223a22776f726b73706163653a726573746f7265222c22636f6d6d616e64223a22726573746f72652065646974206e6f7465732e747874222c2266696e69736865645f6174223a22303030312d30312d30315430303a30303a30305a222c22737461747573223a22636f6d706c65746564222c22657869745f636f6465223a6e756c6c2c22636f6d6d6974746564223a66616c73652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b226e6f7465732e747874225d2c2264656c65746564223a5b5d7d2c22756e646f61626c65223a66616c73657d	\\x7b2276223a312c22636f6d70616e795f6964223a2261636d65222c226964223a22726573746f7265222c2268617368223a2233646132633934303237663131363137643936356136323036313564326662343933333032623865306466656535303864336461373061353534366536616130222c22776f726b6572223a22776f726b65722d31222c22617474656d707473223a312c22737461747573223a22636f6d706c65746564222c22657869745f636f6465223a6e756c6c2c227374646f7574223a22222c22737464657272223a22222c227374646f75745f6279746573223a302c227374646572725f6279746573223a302c227472756e6361746564223a66616c73652c22636f6d6d6974746564223a66616c73652c226368616e676573223a7b2263726561746564223a5b5d2c226d6f646966696564223a5b226e6f7465732e747874225d2c2264656c65746564223a5b5d7d2c226469666673223a5b7b2270617468223a226e6f7465732e747874222c226368616e6765223a226d6f646966696564222c2264696666223a222d2d2d20612f6e6f7465732e7478745c6e2b2b2b20622f6e6f7465732e7478745c6e4040202d31202b312040405c6e2d6e65775c6e2b6f6c645c6e227d5d2c227573616765223a7b226370755f6d73223a302c227065616b5f6d656d6f72795f6279746573223a307d2c2274696d696e6773223a7b2271756575655f6d73223a352e3437372c22687964726174655f6d73223a332e3733312c2272756e5f6d73223a332e3331342c22636f6d6d69745f6d73223a302e3536317d2c227761726e696e6773223a5b5d7d	7361240502394005296
\.


--
-- Data for Name: sandbox_staging; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.sandbox_staging (token, n, piece, staged_at, company, data) FROM stdin;
\.


--
-- Data for Name: sandbox_starts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.sandbox_starts (started_at, company, id) FROM stdin;
\.


--
-- Data for Name: sandbox_state; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.sandbox_state (one, binding, routines, installed_at, truncations, pruned_xid, pruned_at) FROM stdin;
t	"public"."modelvfs" ("company_id", "path", "content") with path prefix ""	1 c9aabf83304e191d1765b890d9bc629e4df01e9591a8a2de8560ce96f8170f09	2026-12-25 07:22:35.795484+00	0	0	-infinity
\.


--
-- Data for Name: sandbox_versions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.sandbox_versions (seq, old_mtime, new_mtime, old_mode, new_mode, path, old_kind, new_kind, old_ref, new_ref, old_content, new_content) FROM stdin;
1	0	1798183357975908497	0	493	bin	none	dir	\\x	\\x	\N	\N
1	0	1000000000000000000	0	489	bin/run	none	file	\\x	\\x73cb3858a687a8494ca3323053016282f3dad39d42cf62ca4e79dda2aac7d9ac	\N	\\x780a
1	0	1798183357962641349	0	420	binary	none	file	\\x	\\x06eb7d6a69ee19e5fbdf749018d3d2abfa04bcbd1365db312eb86dc7169389b8	\N	\\x00ff
1	0	1798183358003288298	0	420	caf�E9	none	file	\\x	\\x115e41e477697e4e191fec2b9b8d2161d1f4980bedff2cf7782cfa0a58269e9d	\N	\\x6c6174696e0a
1	0	1798183357975908497	0	493	empty	none	dir	\\x	\\x	\N	\N
1	0	1798183358003288298	0	420	gone.txt	none	file	\\x	\\x2ec0cfe9c0f501021df290b9dbfdba6466bd5f8136d601b302705b87a74ada83	\N	\\x6261636b0a
1	0	1798183358001909503	0	511	link	none	link	\\x	\\x62696e2f72756e	\N	\N
1	0	1798183358003288298	0	420	notes.txt	none	file	\\x	\\x01d09d19c2139a46aebfb577780d123d7396e97201bc7ead210a2ebff8239dee	\N	\\x6f6c640a
2	1798183358003288298	0	420	0	gone.txt	file	none	\\x2ec0cfe9c0f501021df290b9dbfdba6466bd5f8136d601b302705b87a74ada83	\\x	\\x6261636b0a	\N
2	1798183358003288298	1798183358824187587	420	420	notes.txt	file	file	\\x01d09d19c2139a46aebfb577780d123d7396e97201bc7ead210a2ebff8239dee	\\x7aa7a5359173d05b63cfd682e3c38487f3cb4f7f1d60659fe59fab1505977d4c	\\x6f6c640a	\\x6e65770a
\.


--
-- Name: sandbox_migrations_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.sandbox_migrations_id_seq', 2, true);


--
-- Name: sandbox_outcomes_seq_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.sandbox_outcomes_seq_seq', 10, true);


--
-- Name: modelvfs modelvfs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.modelvfs
    ADD CONSTRAINT modelvfs_pkey PRIMARY KEY (company_id, path);


--
-- Name: sandbox_companies sandbox_companies_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sandbox_companies
    ADD CONSTRAINT sandbox_companies_pkey PRIMARY KEY (company);


--
-- Name: sandbox_entries sandbox_entries_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sandbox_entries
    ADD CONSTRAINT sandbox_entries_pkey PRIMARY KEY (company, path);


--
-- Name: sandbox_migrations sandbox_migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sandbox_migrations
    ADD CONSTRAINT sandbox_migrations_pkey PRIMARY KEY (id);


--
-- Name: sandbox_outcomes sandbox_outcomes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sandbox_outcomes
    ADD CONSTRAINT sandbox_outcomes_pkey PRIMARY KEY (company, id);


--
-- Name: sandbox_staging sandbox_staging_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sandbox_staging
    ADD CONSTRAINT sandbox_staging_pkey PRIMARY KEY (token, n, piece);


--
-- Name: sandbox_starts sandbox_starts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sandbox_starts
    ADD CONSTRAINT sandbox_starts_pkey PRIMARY KEY (company, id);


--
-- Name: sandbox_state sandbox_state_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sandbox_state
    ADD CONSTRAINT sandbox_state_pkey PRIMARY KEY (one);


--
-- Name: sandbox_changes_age; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX sandbox_changes_age ON public.sandbox_changes USING btree (at);


--
-- Name: sandbox_changes_path; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX sandbox_changes_path ON public.sandbox_changes USING btree (company, hashtext(path)) WHERE (path IS NOT NULL);


--
-- Name: sandbox_changes_since; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX sandbox_changes_since ON public.sandbox_changes USING btree (company, xid);


--
-- Name: sandbox_outcomes_age; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX sandbox_outcomes_age ON public.sandbox_outcomes USING btree (finished_at);


--
-- Name: sandbox_outcomes_history; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX sandbox_outcomes_history ON public.sandbox_outcomes USING btree (company, seq) WHERE (entry IS NOT NULL);


--
-- Name: sandbox_starts_age; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX sandbox_starts_age ON public.sandbox_starts USING btree (started_at);


--
-- Name: sandbox_versions_seq; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX sandbox_versions_seq ON public.sandbox_versions USING btree (seq);


--
-- Name: modelvfs sandbox_log_change; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER sandbox_log_change AFTER INSERT OR DELETE OR UPDATE ON public.modelvfs FOR EACH ROW WHEN (((current_setting('sandbox.committing'::text, true) IS DISTINCT FROM 'on'::text) OR (pg_trigger_depth() > 0))) EXECUTE FUNCTION public.sandbox_log_change();

ALTER TABLE public.modelvfs ENABLE ALWAYS TRIGGER sandbox_log_change;


--
-- Name: modelvfs sandbox_log_truncate; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER sandbox_log_truncate AFTER TRUNCATE ON public.modelvfs FOR EACH STATEMENT EXECUTE FUNCTION public.sandbox_log_change();

ALTER TABLE public.modelvfs ENABLE ALWAYS TRIGGER sandbox_log_truncate;


--
-- Name: FUNCTION sandbox_log_change(); Type: ACL; Schema: public; Owner: -
--

REVOKE ALL ON FUNCTION public.sandbox_log_change() FROM PUBLIC;


--
-- PostgreSQL database dump complete
--



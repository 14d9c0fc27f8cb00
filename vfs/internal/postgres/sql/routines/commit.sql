DROP FUNCTION IF EXISTS sandbox_claim(text, text, bigint, bigint, bytea, bytea, text[], text[], text, bigint);

-- The fence: says whether the line is still as the worker saw it, and if so moves its counter on. A commit with
-- changes also holds its company's row from here, so that the history is one sequence.
CREATE OR REPLACE FUNCTION sandbox_pass_fence(p_company text, p_session text, p_counter bigint, p_snapshot bytea, p_changes boolean)
RETURNS boolean LANGUAGE plpgsql {{.IndexPlans}} {{.Guards}} AS $$
BEGIN
    LOCK TABLE sandbox_companies, sandbox_sessions IN ROW EXCLUSIVE MODE;
    -- Only another line's commit can hold these rows, and this holds nothing yet that the host could wait for.
    PERFORM set_config('lock_timeout', '60s', true);
    IF p_counter = 0 THEN
        INSERT INTO sandbox_companies (company, counter) VALUES (p_company, 0) ON CONFLICT DO NOTHING;
    END IF;
    IF p_session IS NULL THEN
        UPDATE sandbox_companies c SET counter = c.counter + 1 WHERE c.company = p_company AND c.counter = p_counter;
        RETURN FOUND;
    END IF;
    IF p_changes THEN
        UPDATE sandbox_companies c SET purges = c.purges WHERE c.company = p_company;
    END IF;
    -- A purge deletes the session.
    UPDATE sandbox_sessions c
    SET counter = c.counter + 1, snapshot = coalesce(p_snapshot, c.snapshot), used_at = DEFAULT, used_hour = DEFAULT
    WHERE c.company = p_company AND c.name = p_session AND c.counter = p_counter;
    RETURN FOUND;
END
$$;

-- Stores an outcome, and returns its seq, or null if the request has one already. An outcome that passed no fence
-- is held to p_purges instead, and its seq is 0 after a purge.
CREATE OR REPLACE FUNCTION sandbox_store_outcome(
    p_company text, p_id text, p_purges bigint, p_token bigint, p_reply bytea, p_entry bytea,
    p_labels text[], p_listed text[], p_versions text, p_kept bigint, p_grown_bytes bigint, p_grown_entries bigint) RETURNS bigint
LANGUAGE plpgsql {{.IndexPlans}} {{.Guards}} AS $$
DECLARE
    drawn bigint;
BEGIN
    IF sandbox_purged_since(p_company, p_purges) THEN
        RETURN 0;
    END IF;
    drawn := sandbox_next_seq();
    INSERT INTO sandbox_outcomes (company, id, seq, token, reply, entry, labels, paths, versions, kept_bytes, grown_bytes, grown_entries)
    OVERRIDING SYSTEM VALUE
    VALUES (p_company, p_id, drawn, p_token, p_reply, p_entry, p_labels, p_listed, p_versions, p_kept, p_grown_bytes, p_grown_entries)
    ON CONFLICT (company, id) DO NOTHING; -- The first outcome wins.
    RETURN CASE WHEN FOUND THEN drawn END;
END
$$;

-- What other lines have committed since a hydration, whose newest commit was p_last_seq. lost says that this one has
-- gone, with a restored backup or a failover, and that the folder holds files which the database never had.
CREATE OR REPLACE FUNCTION sandbox_others(
    p_company text, p_last_seq bigint, p_last_token bigint, p_own bigint,
    OUT seqs bigint[], OUT grown_bytes bigint, OUT grown_entries bigint, OUT lost boolean)
LANGUAGE plpgsql STABLE {{.IndexPlans}} AS $$
BEGIN
    SELECT array_agg(o.seq) FILTER (WHERE o.seq > p_last_seq AND o.token <> 0), -- The rest are the host's.
           sum(o.grown_bytes) FILTER (WHERE o.seq > p_last_seq), sum(o.grown_entries) FILTER (WHERE o.seq > p_last_seq),
           p_last_token IS NOT NULL AND bool_or(o.token = p_last_token) IS NOT TRUE
    INTO seqs, grown_bytes, grown_entries, lost
    FROM sandbox_outcomes o WHERE o.company = p_company AND o.versions <> 'none' AND o.seq >= p_last_seq AND o.seq <> p_own;
END
$$;

CREATE OR REPLACE FUNCTION sandbox_name_some(paths text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT string_agg(to_json(left(p, 200))::text, ', ')
           || CASE WHEN cardinality(paths) > 10 THEN format(' and %s more', cardinality(paths) - 10) ELSE '' END
    FROM unnest(paths[:10]) p
$$;

-- Adds a warning to a reply. Quotes inside strings are escaped, so only the reply's own field can match.
CREATE OR REPLACE FUNCTION sandbox_warn(reply bytea, warning text) RETURNS bytea
LANGUAGE sql STABLE AS $$
    SELECT overlay(reply PLACING convert_to(
        to_json(warning) || CASE WHEN substring(reply FROM at FOR 1) = ']' THEN '' ELSE ',' END, 'UTF8') FROM at FOR 0)
    FROM (SELECT position(list IN reply) + length(list) AS at FROM convert_to('"warnings":[', 'UTF8') list) place
$$;

-- A whole commit is this one call, and ends its own transaction. So no lock is ever held while Postgres waits for
-- a worker, which might be paused or cut off, and so it is here that the reply learns of clashes. The verdict is:
--
--   'stored'      with the reply in detail if it was amended
--   'answered'    the request has an outcome already
--   'overtaken'   by the line's fence, a purge or a change to p_watched, or the database has gone back in time
--   'unstaged'    the staged contents have gone
--   'resend'      contents that it names have been collected, or a rename or an unlisted file doesn't fit the rows
--   'appended'    detail is a JSON list of unlisted files to join; see sandbox_reconcile
--   'raced'       with p_fail_on_clash; detail names the paths
--   'over_quota'  together with other lines' commits; detail is 'bytes' or 'entries'
--   'incomplete'  detail is a JSON list of paths to add; see sandbox_reconcile
--   'exists'      and 'full', for p_fork
CREATE OR REPLACE PROCEDURE sandbox_submit(
    p_company text, p_id text, p_counter bigint, p_token bigint, p_reply bytea, p_entry bytea,
    p_labels text[], p_listed text[], p_versions text, p_kept bigint, p_fail_on_clash boolean, p_pieces integer,
    p_paths text[], p_rewritten boolean[], p_contents bytea[],
    p_old_kinds text[], p_old_modes integer[], p_old_mtimes bigint[], p_old_refs bytea[],
    p_new_kinds text[], p_new_modes integer[], p_new_mtimes bigint[], p_new_refs bytea[],
    INOUT verdict text DEFAULT NULL, INOUT detail bytea DEFAULT NULL,
    p_purges bigint DEFAULT NULL, p_session text DEFAULT NULL, p_snapshot bytea DEFAULT NULL, p_ending text DEFAULT NULL,
    p_last_seq bigint DEFAULT NULL, p_last_token bigint DEFAULT NULL, p_file_bytes bigint DEFAULT NULL,
    p_unlisted boolean[] DEFAULT NULL, p_joinable boolean[] DEFAULT NULL, p_renamed_to integer[] DEFAULT NULL, p_files bytea DEFAULT NULL,
    p_packages json DEFAULT NULL, p_draft jsonb DEFAULT NULL, p_fork text DEFAULT NULL, p_most_sessions integer DEFAULT NULL,
    p_old_sizes bigint[] DEFAULT NULL, p_relied text[] DEFAULT NULL, p_outdated text[] DEFAULT NULL, p_outdated_since bigint DEFAULT NULL,
    p_used bigint[] DEFAULT NULL, p_user bytea DEFAULT NULL, p_profile text DEFAULT NULL,
    p_grown_bytes bigint DEFAULT 0, p_grown_entries bigint DEFAULT 0, p_room_bytes bigint DEFAULT 0, p_room_entries bigint DEFAULT 0,
    p_since text DEFAULT NULL, p_watched text[] DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    stored    bigint;
    others    record;
    writers   text[];
    replaced  bigint := 0;
    missing   text[];
    appended  json[];
    applied   record;
    was_unlisted bytea[];
    named     text;
BEGIN
    <<steps>>
    BEGIN
        IF p_fork IS NOT NULL THEN
            PERFORM sandbox_lock_sessions(p_company);
        END IF;
        verdict := 'overtaken';
        EXIT steps WHEN p_counter IS NOT NULL AND NOT sandbox_pass_fence(
            p_company => p_company, p_session => p_session, p_counter => p_counter, p_snapshot => p_snapshot, p_changes => p_paths IS NOT NULL);
        IF p_since IS NOT NULL THEN
            EXIT steps WHEN NOT sandbox_untouched(p_company, p_since, p_last_seq, coalesce(p_watched, '{}'));
        END IF;
        IF p_paths IS NOT NULL THEN
            was_unlisted := sandbox_unlisted(p_company, p_paths);
        END IF;
        IF was_unlisted IS NOT NULL THEN
            PERFORM sandbox_displace(p_company, p_paths);
            was_unlisted := sandbox_unlisted(p_company, p_paths);
        END IF;
        stored := sandbox_store_outcome(
            p_company => p_company, p_id => p_id, p_purges => CASE WHEN p_counter IS NULL THEN p_purges END, p_token => p_token,
            p_reply => p_reply, p_entry => p_entry, p_labels => p_labels, p_listed => p_listed, p_versions => p_versions, p_kept => p_kept,
            p_grown_bytes => p_grown_bytes, p_grown_entries => p_grown_entries);
        verdict := CASE WHEN stored = 0 THEN 'overtaken' WHEN stored IS NULL THEN 'answered' ELSE 'stored' END;
        EXIT steps WHEN verdict <> 'stored';
        IF p_used IS NOT NULL THEN
            PERFORM sandbox_count_usage(p_company, coalesce(p_user, ''), p_profile, p_token, p_used);
        END IF;
        IF p_ending IS NOT NULL THEN
            PERFORM sandbox_end_session(p_company, p_session, p_ending);
        END IF;
        IF p_files IS NOT NULL OR p_unlisted IS NOT NULL THEN
            IF NOT sandbox_lock_contents(p_company, ARRAY(
                SELECT u.ref FROM unnest(p_new_refs, p_unlisted) u (ref, unlisted) WHERE u.unlisted UNION SELECT p_files WHERE p_files IS NOT NULL))
            THEN
                verdict := 'resend';
                EXIT steps;
            END IF;
            UPDATE sandbox_outcomes SET files = p_files WHERE p_files IS NOT NULL AND company = p_company AND id = p_id;
        END IF;
        IF p_packages IS NOT NULL AND NOT sandbox_store_packages(p_company, p_session, p_packages) THEN
            verdict := 'resend';
            EXIT steps;
        END IF;
        IF p_draft IS NOT NULL THEN
            verdict := sandbox_edit_draft(p_company, p_session, p_token, p_draft);
        ELSIF p_fork IS NOT NULL THEN
            verdict := sandbox_fork_draft(p_company, p_session, p_fork, p_token, p_most_sessions);
        END IF;
        EXIT steps WHEN verdict <> 'stored' OR p_paths IS NULL;

        SELECT * INTO others FROM sandbox_others(p_company, p_last_seq, p_last_token, stored);
        IF others.lost THEN
            verdict := 'overtaken';
            EXIT steps;
        ELSIF others.seqs IS NOT NULL OR p_outdated IS NOT NULL THEN
            SELECT * INTO p_rewritten, p_contents, p_old_kinds, p_old_modes, p_old_mtimes, p_old_refs,
                p_new_kinds, p_new_modes, p_new_mtimes, p_new_refs, p_grown_bytes, p_grown_entries, writers, replaced, missing, appended
            FROM sandbox_reconcile(
                p_company => p_company, p_token => p_token, p_others => others.seqs, p_joined_bytes => CASE WHEN NOT p_fail_on_clash THEN p_file_bytes END,
                p_paths => p_paths, p_old_sizes => p_old_sizes, p_relied => p_relied, p_joinable => p_joinable,
                p_outdated => p_outdated, p_outdated_since => p_outdated_since,
                rewritten => p_rewritten, contents => p_contents,
                old_kinds => p_old_kinds, old_modes => p_old_modes, old_mtimes => p_old_mtimes, old_refs => p_old_refs,
                new_kinds => p_new_kinds, new_modes => p_new_modes, new_mtimes => p_new_mtimes, new_refs => p_new_refs,
                grown_bytes => p_grown_bytes, grown_entries => p_grown_entries);
            named := sandbox_name_some(ARRAY(SELECT u.path FROM unnest(p_paths, writers) u (path, writer) WHERE u.writer IS NOT NULL ORDER BY 1));
            IF cardinality(missing) > 0 THEN
                SELECT 'incomplete', convert_to(to_json(missing)::text, 'UTF8') INTO verdict, detail;
            ELSIF appended IS NOT NULL THEN
                SELECT 'appended', convert_to(to_json(appended)::text, 'UTF8') INTO verdict, detail;
            ELSIF named IS NOT NULL AND p_fail_on_clash THEN
                SELECT 'raced', convert_to(named, 'UTF8') INTO verdict, detail;
            ELSIF p_grown_bytes > 0 AND p_grown_bytes + others.grown_bytes > p_room_bytes THEN
                SELECT 'over_quota', 'bytes' INTO verdict, detail;
            ELSIF p_grown_entries > 0 AND p_grown_entries + others.grown_entries > p_room_entries THEN
                SELECT 'over_quota', 'entries' INTO verdict, detail;
            ELSIF named IS NOT NULL THEN
                detail := sandbox_warn(p_reply, named || ' also changed in another session while this ran; this version won, and the other is in the history');
                detail := overlay(detail PLACING convert_to(',"overwrote":' || to_json(ARRAY(
                    SELECT u FROM unnest(p_paths, writers) u (path, command_id) WHERE u.command_id IS NOT NULL ORDER BY u.path LIMIT 100
                )), 'UTF8') FROM length(detail) FOR 0);
            END IF;
            EXIT steps WHEN verdict <> 'stored';
        END IF;

        applied := sandbox_apply(
            p_company => p_company, p_seq => stored, p_token => p_token, p_keep => p_versions = 'kept', p_pieces => p_pieces, p_writers => writers,
            p_paths => p_paths, p_rewritten => p_rewritten, p_contents => p_contents,
            p_old_kinds => p_old_kinds, p_old_modes => p_old_modes, p_old_mtimes => p_old_mtimes, p_old_refs => p_old_refs,
            p_new_kinds => p_new_kinds, p_new_modes => p_new_modes, p_new_mtimes => p_new_mtimes, p_new_refs => p_new_refs,
            p_unlisted => p_unlisted, p_was_unlisted => was_unlisted, p_renamed_to => p_renamed_to);
        IF applied.failure IS NOT NULL THEN
            verdict := applied.failure;
            EXIT steps;
        ELSIF cardinality(applied.clashes) > 0 AND p_fail_on_clash THEN
            SELECT 'raced', convert_to(sandbox_name_some(applied.clashes), 'UTF8') INTO verdict, detail;
            EXIT steps;
        ELSIF cardinality(applied.clashes) > 0 THEN
            detail := sandbox_warn(coalesce(detail, p_reply), sandbox_name_some(applied.clashes)
                || ' also changed outside the sandbox while this ran; this version won, and the other is in the history');
        END IF;
        IF detail IS NOT NULL OR writers IS NOT NULL OR applied.kept_bytes <> 0 THEN
            UPDATE sandbox_outcomes SET reply = coalesce(detail, reply), kept_bytes = greatest(kept_bytes + applied.kept_bytes + replaced, 1),
                                        grown_bytes = p_grown_bytes, grown_entries = p_grown_entries
            WHERE company = p_company AND id = p_id;
        END IF;
        INSERT INTO sandbox_changes (company, token, paths, command_id, pending) VALUES (p_company, p_token, p_paths, p_id, true);
    END;
    IF verdict = 'stored' THEN
        COMMIT;
    ELSE
        ROLLBACK;
    END IF;
END
$$;

-- sandbox_submit for an outcome alone, which is what most commands leave. A call costs by its arguments and steps, used or not.
CREATE OR REPLACE PROCEDURE sandbox_submit_outcome(
    p_company text, p_id text, p_counter bigint, p_purges bigint, p_token bigint, p_reply bytea, p_entry bytea,
    p_labels text[], p_listed text[], p_session text, p_snapshot bytea, p_used bigint[], p_user bytea, p_profile text,
    INOUT verdict text DEFAULT NULL, INOUT detail bytea DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    stored bigint := 0;
BEGIN
    IF p_counter IS NULL OR sandbox_pass_fence(p_company, p_session, p_counter, p_snapshot, p_changes => false) THEN
        stored := sandbox_store_outcome(
            p_company, p_id, CASE WHEN p_counter IS NULL THEN p_purges END, p_token, p_reply, p_entry, p_labels, p_listed,
            p_versions => 'none', p_kept => 0, p_grown_bytes => 0, p_grown_entries => 0);
    END IF;
    verdict := CASE WHEN stored = 0 THEN 'overtaken' WHEN stored IS NULL THEN 'answered' ELSE 'stored' END;
    IF verdict <> 'stored' THEN
        ROLLBACK;
        RETURN;
    ELSIF p_used IS NOT NULL THEN
        PERFORM sandbox_count_usage(p_company, coalesce(p_user, ''), p_profile, p_token, p_used);
    END IF;
    COMMIT;
END
$$;

{{define "commit" -}}
CALL sandbox_submit(
    p_company => @company, p_id => @id, p_counter => @counter, p_purges => @purges, p_token => @token, p_reply => @reply, p_entry => @entry,
    p_labels => @labels, p_listed => @listed, p_versions => @versions, p_kept => @kept, p_fail_on_clash => @fail_on_clash, p_pieces => @pieces,
    p_paths => @paths, p_rewritten => @rewritten, p_contents => @contents,
    p_old_kinds => @old_kinds, p_old_modes => @old_modes, p_old_mtimes => @old_mtimes, p_old_refs => @old_refs,
    p_new_kinds => @new_kinds, p_new_modes => @new_modes, p_new_mtimes => @new_mtimes, p_new_refs => @new_refs,
    p_session => nullif(@session, ''), p_snapshot => @snapshot, p_ending => nullif(@ending, ''),
    p_last_seq => @last_seq, p_last_token => @last_token, p_file_bytes => @file_bytes,
    p_unlisted => @unlisted, p_joinable => @joinable, p_renamed_to => @renamed_to, p_files => @files, p_packages => @packages,
    p_old_sizes => @old_sizes, p_relied => @relied, p_outdated => @outdated, p_outdated_since => @outdated_since,
    p_used => @used, p_user => @user, p_profile => @profile,
    p_grown_bytes => @grown_bytes, p_grown_entries => @grown_entries, p_room_bytes => @room_bytes, p_room_entries => @room_entries,
    p_since => nullif(@since, ''), p_watched => @watched, p_draft => @draft, p_fork => nullif(@fork, ''), p_most_sessions => @most_sessions)
{{- end}}

{{define "commit_outcome" -}}
CALL sandbox_submit_outcome(
    p_company => $1, p_id => $2, p_counter => $3, p_purges => $4, p_token => $5, p_reply => $6, p_entry => $7, p_labels => $8, p_listed => $9,
    p_session => nullif($10, ''), p_snapshot => $11, p_used => $12, p_user => $13, p_profile => $14)
{{- end}}

{{define "unanswered" -}}
SELECT asked FROM unnest($2::text[]) asked
WHERE NOT EXISTS (SELECT FROM sandbox_outcomes o WHERE o.company = $1 AND o.id = asked OFFSET 0)
{{- end}}

{{define "session_columns" -}}
name, coalesce(nullif(network, ''), 'none'), profile, access, created_at, used_at, draft_version <> 0, changed_files, changed_bytes
{{- end}}

{{/* The one that is named $2, or with '' all. */}}
{{define "sessions" -}}
SELECT {{template "session_columns"}} FROM sandbox_sessions
WHERE company = $1 AND name >= $2 AND name <= coalesce(nullif($2, ''), '~') ORDER BY name
{{- end}}

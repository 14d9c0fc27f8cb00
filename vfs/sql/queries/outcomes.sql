{{define "commit" -}}
CALL sandbox_commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23)
{{- end}}

{{define "lookup" -}}
SELECT o.reply, coalesce(o.token, 0), EXISTS (SELECT FROM sandbox_starts WHERE company = $1 AND id = $2)
FROM (SELECT) one LEFT JOIN sandbox_outcomes o ON o.company = $1 AND o.id = $2
{{- end}}

{{define "mark_started" -}}
INSERT INTO sandbox_starts (company, id)
SELECT $1::text, $2::text WHERE NOT EXISTS (SELECT FROM sandbox_outcomes WHERE company = $1 AND id = $2)
ON CONFLICT DO NOTHING
{{- end}}

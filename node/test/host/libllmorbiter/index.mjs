// Stands in for Dashback's agent library, which isn't public.
export class ToolError extends Error {}

export const defineTool = ({ name, description, parameters, invoke }) => ({ name, description, parameters, invoke });

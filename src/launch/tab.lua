-- Opens a session's TUI in a new last tab. The argument is `neovim::Tab` as JSON.
local api = vim.api

---@type {session: string, title: string, directory: string, command: string[], environment: table, takes_focus: boolean}
local tab = vim.json.decode((...))

---Leaving the window would end a selection, a completion, a half-typed command or the like.
---@return boolean
local function user_is_busy()
  local mode = api.nvim_get_mode().mode
  return not vim.tbl_contains({ "n", "nt", "i", "t" }, mode) or vim.fn.getcmdwintype() ~= ""
end

local function open()
  if user_is_busy() then
    return vim.defer_fn(open, 250)
  end
  local home, mode = api.nvim_get_current_win(), api.nvim_get_mode().mode
  local is_blank = api.nvim_buf_get_name(0) == "" and not vim.bo.modified and vim.bo.buftype == ""
  vim.cmd(tab.takes_focus and is_blank and "enew" or "$tabnew")
  local buffer = api.nvim_get_current_buf()
  local options = { cwd = tab.directory, env = next(tab.environment) and tab.environment, term = true }
  function options.on_exit(_, status)
    if status ~= 0 and api.nvim_buf_is_valid(buffer) then
      api.nvim_buf_set_name(buffer, "[FAILED] " .. tab.session)
    end
  end
  local start = vim.fn.has("nvim-0.11") == 1 and vim.fn.jobstart or vim.fn.termopen
  local has_started, problem = pcall(start, tab.command, options)
  if has_started then
    api.nvim_buf_set_name(buffer, "opencode://" .. tab.session .. "/" .. tab.title:gsub("/", " "))
  end
  if not tab.takes_focus then
    api.nvim_set_current_win(home)
    -- A `startinsert` in the user's TermOpen hook would otherwise land in the buffer that they are reading.
    if mode:sub(1, 1) == "n" then
      vim.cmd("stopinsert")
    end
  end
  assert(has_started, problem)
end

open()
return true

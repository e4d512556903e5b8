" Makes a prompt from the instruction, the range and the context that the instruction names.

let s:CONTEXTS = ['diagnostics', 'quickfix', 'diff']

" Gives the lines to send, and those of them that belong in the logbook.
function! agentp#prompt#make(instruction, lines, replaces) abort
  if &encoding !=# 'utf-8'
    throw 'agentp: answers are UTF-8; add `set encoding=utf-8` to your vimrc'
  elseif a:replaces && !&modifiable
    throw 'agentp: this buffer cannot be changed; leave out the !'
  endif
  let instruction = a:instruction =~# '\S' ? [split(a:instruction, "\n")] : []
  let shown = instruction + (empty(a:lines) ? [] : [s:selection(a:lines[0], a:lines[1])])
  let added = []
  for name in s:CONTEXTS
    if a:instruction =~? '\w\@<!@' . name . '\%([-./]\=\w\)\@!'
      let content = s:{name}()
      call add(added, ['@' . name . ':'] + (empty(content) ? ['(none)'] : s:fenced(content, '')))
    endif
  endfor
  if a:replaces
    call add(added, ['Answer with the text that replaces these lines, in one fenced code block, indented as it must'
          \ . ' be in the file. Do not edit the file yourself.'])
  endif
  return {'shown': s:join(shown), 'whole': s:join(shown + added)}
endfunction

function! agentp#prompt#complete(lead, line, position) abort
  return join(map(copy(s:CONTEXTS), '"@" . v:val'), "\n")
endfunction

function! s:selection(first, last) abort
  let file = empty(&buftype) && !empty(bufname('')) ? expand('%:p') : 'a buffer with no file'
  let lines = a:first == a:last ? 'line ' . a:first : printf('lines %d-%d', a:first, a:last)
  let heading = printf('From %s, %s%s:', file, lines, &modified ? ' (with unsaved changes)' : '')
  return [heading] + s:fenced(getline(a:first, a:last), &filetype)
endfunction

" Neovim's own, else the location list, which Vim's linter plugins fill.
function! s:diagnostics() abort
  let own = has('nvim') ? luaeval('vim.diagnostic.toqflist(vim.diagnostic.get(0))') : []
  return s:places(empty(own) ? getloclist(0) : own)
endfunction

function! s:quickfix() abort
  return s:places(getqflist())
endfunction

function! s:diff() abort
  " Before the first commit there is no HEAD.
  for base in ['HEAD', '--cached']
    silent let lines = systemlist('git diff --no-color --no-ext-diff ' . base . ' --')
    if !v:shell_error
      return lines
    endif
  endfor
  throw 'agentp: @diff needs git and a repository; nothing was sent'
endfunction

function! s:places(items) abort
  let lines = []
  for item in a:items
    let file = item.bufnr ? printf('%s:%d:%d: ', expand('#' . item.bufnr . ':p'), item.lnum, item.col) : ''
    let kind = get({'E': 'error: ', 'W': 'warning: '}, toupper(get(item, 'type', '')), '')
    call extend(lines, split(file . kind . item.text, "\n"))
  endfor
  return lines
endfunction

function! s:fenced(lines, language) abort
  let fence = repeat('`', max([2] + map(copy(a:lines), 'len(matchstr(v:val, ''^\s*\zs`*''))')) + 1)
  return [fence . a:language] + a:lines + [fence]
endfunction

function! s:join(paragraphs) abort
  let lines = []
  for paragraph in a:paragraphs
    call extend(lines, (empty(lines) ? [] : ['']) + paragraph)
  endfor
  return lines
endfunction

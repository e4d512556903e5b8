" Follows lines of a buffer while the user edits: with a text property in Vim, and an extmark in Neovim.

let s:serial = 0
let s:namespace = has('nvim') ? nvim_create_namespace('agentp') : 0

function! agentp#range#follow(first, last) abort
  let s:serial += 1
  let range = {'id': s:serial, 'buffer': bufnr(''), 'lines': getline(a:first, a:last)}
  let range.was_unique = len(s:occurrences(range)) == 1
  let width = len(range.lines[-1])
  if has('nvim')
    call nvim_buf_set_extmark(0, s:namespace, a:first - 1, 0,
          \ {'id': range.id, 'end_row': a:last - 1, 'end_col': width, 'hl_group': 'AgentpRange'})
  else
    " A type for each range, so that what an undo brings back later has none and does not show.
    let range.type = 'agentp' . range.id
    call prop_type_add(range.type, {'highlight': 'AgentpRange', 'combine': 1})
    call prop_add(a:first, 1, {'type': range.type, 'end_lnum': a:last, 'end_col': width + 1})
  endif
  return range
endfunction

" Gives the reason why it cannot, or ''.
function! agentp#range#replace(range, lines) abort
  let [buffer, old, new] = [a:range.buffer, len(a:range.lines), len(a:lines)]
  if !bufloaded(buffer) || !getbufvar(buffer, '&modifiable')
    return 'the buffer cannot be changed; the answer is in the side buffer'
  endif
  let first = s:locate(a:range)
  if !first
    return 'the lines have changed; the answer is in the side buffer'
  endif
  call s:close_undo_step(buffer)
  let shared = min([old, new])
  call setbufline(buffer, first, a:lines[: shared - 1])
  if new > old
    call appendbufline(buffer, first + shared - 1, a:lines[shared :])
  elseif new < old
    silent call deletebufline(buffer, first + shared, first + old - 1)
  endif
  call s:close_undo_step(buffer)
  return ''
endfunction

function! agentp#range#forget(range) abort
  if bufloaded(a:range.buffer) && has('nvim')
    call nvim_buf_del_extmark(a:range.buffer, s:namespace, a:range.id)
  elseif bufloaded(a:range.buffer)
    call prop_remove({'type': a:range.type, 'bufnr': a:range.buffer, 'all': 1})
  endif
  if !has('nvim')
    call prop_type_delete(a:range.type)
  endif
endfunction

" The first line of the unchanged text, or 0.
function! s:locate(range) abort
  let [marked, size] = [s:marked(a:range), len(a:range.lines)]
  if len(marked) >= size
    " A line that was opened at either end may have been marked too.
    let places = filter([marked[0], marked[-1] - size + 1],
          \ {_, first -> getbufline(a:range.buffer, first, first + size - 1) ==# a:range.lines})
    if !empty(places)
      return places[0]
    endif
  endif
  " Cutting and pasting, a formatter and a reload all lose the mark. Then only text that cannot be mistaken will do.
  let places = a:range.was_unique && len(marked) < size ? s:occurrences(a:range) : []
  return len(places) == 1 ? places[0] : 0
endfunction

function! s:marked(range) abort
  if !has('nvim')
    let Is_ours = {_, property -> get(property, 'type', '') ==# a:range.type}
    return filter(range(1, len(getbufline(a:range.buffer, 1, '$'))),
          \ {_, line -> !empty(filter(prop_list(line, {'bufnr': a:range.buffer}), Is_ours))})
  endif
  let mark = nvim_buf_get_extmark_by_id(a:range.buffer, s:namespace, a:range.id, {'details': v:true})
  " Deleting its lines leaves a mark with nothing in it.
  let is_empty = empty(mark) || mark[2].end_row < mark[0]
        \ || [mark[2].end_row, mark[2].end_col] == mark[:1] && a:range.lines != ['']
  return is_empty ? [] : range(mark[0] + 1, mark[2].end_row + 1)
endfunction

function! s:occurrences(range) abort
  let [all, size] = [getbufline(a:range.buffer, 1, '$'), len(a:range.lines)]
  let [found, at] = [[], index(all, a:range.lines[0])]
  while at != -1 && len(found) < 2
    let found += all[at : at + size - 1] ==# a:range.lines ? [at + 1] : []
    let at = index(all, a:range.lines[0], at + 1)
  endwhile
  return found
endfunction

" Setting this option does so, even to the value that it has.
function! s:close_undo_step(buffer) abort
  call setbufvar(a:buffer, '&undolevels', getbufvar(a:buffer, '&l:undolevels'))
endfunction

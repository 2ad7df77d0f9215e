! The body of a module with an error handler for objects of the type Handle.
  implicit none
  type(Handle) :: handler_object
  integer :: handler_code
contains
  subroutine record_error(object, code)
    type(Handle) :: object
    integer :: code
    handler_object = object
    handler_code = code
  end subroutine
